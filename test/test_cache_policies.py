"""Each policy against libCacheSim, or against its definition written out the slow way."""

import random

import pytest

from bench import shapes
from support import reference_caches
from support.host import one
from support.records import decode


@pytest.fixture(scope="module", params=["routing", "skewed", "phases"])
def keys(request, synthetic):
    rng = random.Random(3)
    if request.param == "routing":
        ops = [row for row in decode(synthetic.read_bytes()) if row[4] == "MUL_MAT_ID"]
        return [row[9] + expert for row in ops for expert in row[-2]]
    if request.param == "skewed":
        return [1 + int(900 * rng.random() ** 3) for _ in range(5000)]
    return [1 + 40 * (now // 700) + rng.choice([now % 150, rng.randrange(30)]) for now in range(5000)]


def hits(db, keys, policy, slots):
    return one(db, f"SELECT cache_hits(?::TEXT::BIGINT[], '{policy}', {slots})", str(keys))


@pytest.mark.parametrize("policy", reference_caches.POLICIES)
def test_hits_equal_libcachesims(db, tmp_path, keys, policy):
    log = shapes.write_cache_log(tmp_path / "log", keys)
    sizes = 1, 2, 7, 64, 300, 700
    assert [hits(db, keys, policy, slots) for slots in sizes] == reference_caches.hits(log, policy, sizes)


def slow_lfu_aging(keys, slots, multiple):
    counts, found = {}, 0  # in order of last use
    for now, key in enumerate(keys, 1):
        found += key in counts
        if key not in counts and len(counts) == slots:
            del counts[min(counts, key=counts.get)]
        counts[key] = counts.pop(key, 0) + 1
        if now % (multiple * slots) == 0:
            counts = {key: count // 2 for key, count in counts.items()}
    return found


def slow_wtinylfu(keys, slots):
    window, probation, protected, counts, found = [], [], [], {}, 0
    main = slots - max(1, slots // 100)
    for now, key in enumerate(keys, 1):
        counts[key] = min(15, counts.get(key, 0) + 1)
        home = next((queue for queue in (window, probation, protected) if key in queue), None)
        if home is not None:
            found += 1
            home.remove(key)
        (window if home is None or home is window else protected).append(key)
        if len(protected) > main * 4 // 5:
            probation.append(protected.pop(0))
        if len(window) > slots - main:
            candidate = window.pop(0)
            if len(probation) + len(protected) < main:
                probation.append(candidate)
            elif probation and counts[candidate] > counts[probation[0]]:
                probation[:] = [*probation[1:], candidate]
        if now % (10 * slots) == 0:
            counts = {key: count // 2 for key, count in counts.items()}
    return found


@pytest.mark.parametrize("slots", [1, 2, 7, 64, 300])
def test_the_others_follow_their_definitions(db, keys, slots):
    assert hits(db, keys, "lfu_aging", slots) == slow_lfu_aging(keys, slots, 10)
    assert hits(db, keys, "lfu_aging:3", slots) == slow_lfu_aging(keys, slots, 3)
    assert hits(db, keys, "wtinylfu", slots) == slow_wtinylfu(keys, slots)
