"""The `tensor-trace` command."""

import os
import sys

from tensor_trace.arguments import parser
from tensor_trace.errors import Refusal


def main() -> None:
    arguments = parser().parse_args()
    try:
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
