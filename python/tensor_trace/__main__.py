"""The `tensor-trace` command."""

import argparse
import sys
from pathlib import Path

from tensor_trace import record

RECORD = """Runs a llama.cpp program as it is, and records which experts each token chose.
The program must be dynamically linked, as llama.cpp's releases and packages are."""
RECORD_EXAMPLE = """example:
  tensor-trace record -o chats -- llama-server -m model.gguf -c 8192
and then, or meanwhile, in SQL:
  FROM tt.expert_hotness('chats');"""


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="tensor-trace", description="Tells how a mixture-of-experts model uses its weights."
    )
    commands = main.add_subparsers(required=True, metavar="COMMAND")

    own = commands.add_parser(
        "record",
        help="record the routing of a llama.cpp program",
        usage="%(prog)s -o FOLDER [--text] [--ops] -- PROGRAM [ARGUMENT ...]",
        description=RECORD,
        epilog=RECORD_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    own.add_argument(
        "-o", "--output", required=True, type=Path, metavar="FOLDER", help="where to add the recording"
    )
    own.add_argument("--text", action="store_true", help="keep the tokens too, and so the whole of each text")
    own.add_argument(
        "--ops", action="store_true", help="also trace every op in FOLDER/ops, at about 1 MB a token"
    )
    own.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    own.set_defaults(run=record.run)
    return main


def main() -> None:
    arguments = parser().parse_args()
    try:
        arguments.run(arguments)
    except record.Refusal as refusal:
        print(f"tensor-trace: {refusal}", file=sys.stderr)
        sys.exit(refusal.status)


if __name__ == "__main__":
    main()
