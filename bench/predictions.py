"""`tt.predict_speed` against the llama-server in LLAMA, while some experts are dropped before each pass."""

import os
import shutil
import subprocess
from pathlib import Path

from bench.attach import models, server_command
from bench.harness import DATA, Connection, connect, read_through, report
from bench.server import COMMAND, serve

ROUNDS, TOKENS = 4, 6
SHARES = {"a quarter": 0.25, "half": 0.5, "all": 1.0}
# Both speeds are fitted on another text, with none and with all of the experts dropped.
REQUESTS = [("def main", 0.0), ("def main", 1.0), *(("The lighthouse", share) for share in SHARES.values())]
# What a pass has read ahead stays for that pass, and nothing stays for the next.
SPARE_BYTES = 32 << 20


def read_ahead(model: str) -> str:
    device = os.stat(model).st_dev
    disk = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    queue = next(folder / "queue" for folder in (disk, disk.parent) if (folder / "queue").exists())
    return (queue / "read_ahead_kb").read_text().strip() + "KiB"


def record(db: Connection, model: str, folder: Path) -> None:
    library, parts = folder / "drop_pages.so", folder / "parts.txt"
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-shared", "-fPIC", "bench/drop_pages.c", "-o", library], check=True
    )
    parts.touch()
    dropping = {
        "LD_PRELOAD": str(library.absolute()),
        "DROP_MODEL": os.path.realpath(model),
        "DROP_LIST": str(parts),
    }
    # The lowest ids, since the kernel keeps a large page that is only partly dropped.
    dropped = """SELECT min(offset_start) // 4096 * 4096, sum(size_bytes)::BIGINT FROM slices WHERE place < ? GROUP BY base_name"""
    with serve(
        [*COMMAND, "record", "-o", folder, "--", *server_command(model), "--no-repack"], dropping
    ) as server:
        for prompt, share in REQUESTS * ROUNDS:
            read_through(Path(model))
            parts.write_text(
                "".join(f"{start} {length}\n" for start, length in db.execute(dropped, [share]).fetchall())
            )
            server.complete(prompt, TOKENS, cache_prompt=False)


def run() -> None:
    db, folder = connect(), DATA / "dropping"
    for model in models("Predicted speed"):
        db.execute(f"""CREATE OR REPLACE TABLE slices AS
            SELECT *, expert_id / count(*) OVER (PARTITION BY base_name) AS place
            FROM read_memory_map('{model}') WHERE expert_id IS NOT NULL""")
        folder.mkdir(parents=True)
        try:
            record(db, model, folder)
            db.execute(f"""CREATE OR REPLACE TABLE passes AS
                SELECT *, sequence_id % {len(REQUESTS)} AS request FROM read_routing('{folder}') WHERE pass_kind = 'decode'""")
        finally:
            shutil.rmtree(folder)
        ((disk, resident),) = db.sql(f"""WITH fitted AS (FROM passes WHERE request < 2)
            SELECT DISTINCT disk_bytes_per_second::BIGINT, resident_tokens_per_second FROM tt.predict_speed('fitted', '{model}')""").fetchall()
        ((dense,),) = db.sql(
            f"SELECT size_bytes FROM tt.memory_needs('{model}') WHERE part = 'dense'"
        ).fetchall()
        report(
            f"The fitted speeds, {Path(model).stem}", f"{resident:.2f} tokens a second, {disk / 1e9:.2f} GB/s"
        )
        for request, (name, share) in enumerate(SHARES.items(), 2):
            tables = f"WITH own AS (FROM passes WHERE request = {request}), kept AS (FROM slices WHERE place >= {share})"
            ((kept, *measured),) = db.sql(f"""{tables}
                SELECT (SELECT coalesce(sum(size_bytes), 0) FROM kept), avg(disk_bytes) / 1e6, avg(pass_ns) / 1e6 FROM own""").fetchall()
            (predicted,) = db.sql(f"""{tables} SELECT disk_bytes_per_token / 1e6, 1e3 / tokens_per_second
                FROM tt.predict_speed('own', '{model}', [{dense + kept + SPARE_BYTES}], {disk}, {resident},
                    read_ahead := '{read_ahead(model)}', pin := 'kept')
                WHERE setup = 'pinned'""").fetchall()
            for unit, ours, theirs in zip(("MB", "ms"), predicted, measured, strict=True):
                error = ours / theirs - 1
                report(
                    f"A token with {name} of the experts dropped",
                    f"predicted: {ours:,.0f} {unit} ({error:+.0%})",
                    f"measured: {theirs:,.0f} {unit}",
                    "within 20%",
                    abs(error) <= 0.2,
                )
