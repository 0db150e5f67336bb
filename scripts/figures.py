"""Writes every figure and table of a trace into a folder."""

import argparse
from pathlib import Path

import duckdb

FIGURES = ["plot_experts($trace", "plot_timeline($trace", "plot_cache($trace", "plot_reuse($trace"]
FIGURES += ["plot_heatmap($trace, $map"]
OTHER_PICTURES = {
    "flamegraph_time.svg": "flamegraph($trace)",
    "flamegraph_bytes.svg": "flamegraph($trace, map := $map, weight := 'bytes')",
    "perfetto.json": "perfetto($trace)",
    "report.html": "report($trace, $map)",
}
TABLES = {
    "$trace": """run_summary token_stats layer_timeline op_stats expert_hotness expert_totals expert_stability
        routing_summary expert_transitions reuse_distances cache_simulation""",
    "$trace, $map": "diagnose memory_hotness heatmap_bins hot_regions working_set seek_summary layer_seeks",
}


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("extension", "trace", "map", "folder"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    (folder := Path(arguments.folder)).mkdir(parents=True, exist_ok=True)

    db = duckdb.connect(config={"allow_unsigned_extensions": "true"})
    db.execute(f"LOAD {literal(arguments.extension)}")
    db.execute(
        f"SET VARIABLE trace = {literal(arguments.trace)}; SET VARIABLE map = {literal(arguments.map)}"
    )
    calls = dict(OTHER_PICTURES)
    for figure in FIGURES:
        name = figure.removeprefix("plot_").split("(")[0]
        calls |= {f"{name}.{kind}": f"{figure}, format := '{kind}')" for kind in ("svg", "png")}
    calls |= {
        f"{name}.csv": f"{name}({inputs})" for inputs, names in TABLES.items() for name in names.split()
    }
    for file, call in calls.items():
        call = call.replace("$trace", "getvariable('trace')").replace("$map", "getvariable('map')")
        db.execute(
            f"COPY (FROM tt.{call}) TO {literal(folder / file)} (FORMAT {'csv' if '.csv' in file else 'blob'})"
        )
        print(folder / file)


if __name__ == "__main__":
    try:
        main()
    except duckdb.Error as error:
        raise SystemExit(str(error)) from None
