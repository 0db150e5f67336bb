"""The macros, against a Parquet copy and a plain Python script."""

from bench import peers
from bench.harness import LARGE, SMALL, connect, faster, parquet, query, same, timed, trace, under, within

CALLS = {
    "token_stats": "{trace}",
    "layer_timeline": "{trace}",
    "op_stats": "{trace}",
    "expert_selections": "{trace}",
    "weight_accesses": "{trace}, {map}",
    "expert_hotness": "{trace}",
    "expert_totals": "{trace}",
    "memory_hotness": "{trace}, {map}",
    "heatmap_bins": "{trace}, {map}",
    "hot_regions": "{trace}, {map}",
    "diagnose": "{trace}, {map}",
    "expert_stability": "{trace}",
    "routing_summary": "{trace}",
    "expert_transitions": "{trace}",
    "reuse_distances": "{trace}",
    "working_set": "{trace}, {map}",
    "pin_plan": "{trace}, {map}, '6 GB'",
    "seek_distances": "{trace}, {map}",
    "seek_summary": "{trace}, {map}",
    "layer_seeks": "{trace}, {map}",
    "execution_order_map": "{trace}, {map}",
    "run_summary": "{trace}",
    "compare": "{trace}, {trace}",
    "compare_experts": "{trace}, {trace}",
}


def run() -> None:
    db, path = connect(), trace(SMALL)
    model, copy = f"'{path.with_name('model.gguf')}'", parquet(db, path)
    for name, arguments in CALLS.items():
        (ms, ours), (parquet_ms, theirs) = (
            query(db, f"FROM tt.{name}({arguments.format(trace=repr(str(source)), map=model)})")
            for source in (path, copy)
        )
        same(name, len(ours), len(theirs))
        under(f"`tt.{name}`, {SMALL:,} records", ms, 100, f"Parquet: {parquet_ms:,.0f} ms")

    path = trace(LARGE)
    copy = parquet(db, path)
    for name in ("expert_hotness", "token_stats", "layer_timeline"):
        (ms, ours), (parquet_ms, theirs) = (
            query(db, f"FROM tt.{name}('{source}')") for source in (path, copy)
        )
        same(name, ours, theirs)
        within(f"`tt.{name}`, {LARGE:,} records", ms, "Parquet", parquet_ms, 3)
        under("The same", ms, 100)

    python_ms, (by_row, by_bin) = timed(lambda: peers.python_hotness(path, 2**20), repeats=1)
    path = trace(LARGE)
    ms, rows = query(db, f"FROM tt.memory_hotness('{path}', {model})")
    same("memory_hotness", sorted((row[1], row[7], row[9]) for row in rows if row[7]), by_row)
    faster(f"`tt.memory_hotness`, {LARGE:,} records", ms, "plain Python", python_ms, 100)
    ms, rows = query(db, f"FROM tt.heatmap_bins('{path}', {model})")
    same("heatmap_bins", [(row[2], row[5]) for row in rows if row[5]], by_bin)
    faster(f"`tt.heatmap_bins`, {LARGE:,} records", ms, "plain Python", python_ms, 100)
    finer_ms, _ = query(db, f"FROM tt.heatmap_bins('{path}', {model}, bin_bytes := {2**16})")
    within("The same with 16 times the bins", finer_ms, "the default bins", ms)
