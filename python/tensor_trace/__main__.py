"""The `tensor-trace` command."""

import argparse
import sys
from pathlib import Path

from tensor_trace import launch, plans
from tensor_trace.errors import Refusal

LINKING = "The program must be dynamically linked, as llama.cpp's releases and packages are."


def add_launch_options(command: argparse.ArgumentParser, needs_output: bool) -> None:
    command.add_argument(
        "-o", "--output", required=needs_output, type=Path, metavar="FOLDER", help="where to add a recording"
    )
    command.add_argument("--text", action="store_true", help="record the tokens too, and so each whole text")
    command.add_argument(
        "--ops", action="store_true", help="also trace every op in FOLDER/ops, at 1 MB a token"
    )
    command.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    command.set_defaults(run=launch.run)


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="tensor-trace", description="Tells how a mixture-of-experts model uses its weights."
    )
    commands = main.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str, usage: str, details: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            usage=f"tensor-trace {name} {usage}",
            description=details,
            epilog=f"example:\n  tensor-trace {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    record = add(
        "record",
        "record the routing of a llama.cpp program",
        "-o FOLDER [--text] [--ops] -- PROGRAM [ARGUMENT ...]",
        f"Runs a llama.cpp program as it is, and records which experts each token chose.\n{LINKING}",
        "-o chats -- llama-server -m model.gguf -c 8192",
    )
    add_launch_options(record, needs_output=True)
    record.set_defaults(pin=None, prefetch=False)

    plan = add(
        "plan",
        "choose what to lock in RAM",
        "DATA MODEL --ram SIZE -o FILE",
        "Writes the ranges of a model to lock in RAM: the dense weights, and then the hottest experts.",
        "chats model.gguf --ram 6GB -o plan.csv",
    )
    plan.add_argument(
        "data", type=Path, metavar="DATA", help="a recording, trace or imatrix, or a folder of runs"
    )
    plan.add_argument("model", type=Path, metavar="MODEL", help="the model's GGUF")
    plan.add_argument("--ram", required=True, metavar="SIZE", help="the most to lock, such as 6GB")
    plan.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the CSV to write")
    plan.set_defaults(run=plans.write)

    run = add(
        "run",
        "run a llama.cpp program faster when its model doesn't fit in RAM",
        "[--pin PLAN] [--prefetch] [-o FOLDER [--text] [--ops]] -- PROGRAM [ARGUMENT ...]",
        f"Runs a llama.cpp program with hints and locks for the kernel. The text stays the same.\n{LINKING}",
        "--pin plan.csv --prefetch -- llama-server -m model.gguf --no-repack",
    )
    run.add_argument("--pin", type=Path, metavar="PLAN", help="lock the ranges of a plan in RAM")
    run.add_argument(
        "--prefetch", action="store_true", help="read each layer's chosen experts at once, and no others"
    )
    add_launch_options(run, needs_output=False)
    return main


def main() -> None:
    arguments = parser().parse_args()
    try:
        arguments.run(arguments)
    except Refusal as refusal:
        print(f"tensor-trace: {refusal}", file=sys.stderr)
        sys.exit(refusal.status)


if __name__ == "__main__":
    main()
