"""The `tensor-trace` command."""

import io
import os
import sys

from tensor_trace.arguments import choose_stretch, parser
from tensor_trace.errors import Refusal


def main() -> None:
    # Windows would give a pipe the local code page, which lacks most of a model's tokens.
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    arguments = parser().parse_args()
    try:
        choose_stretch(arguments)
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # As after `| head`. Python would complain again as it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (Refusal, OSError) as error:
        print(f"tensor-trace: {error}", file=sys.stderr)
        sys.exit(error.status if isinstance(error, Refusal) else 2)


if __name__ == "__main__":
    main()
