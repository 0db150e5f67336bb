"""Runs clippy on what is shipped, for each other system."""

import platforms
from binaries import Build


def main() -> None:
    others = {platform.rust_target: platform for platform in platforms.PLATFORMS}
    others.pop(platforms.own().rust_target, None)
    for platform in others.values():
        library = ["-p", "tensor-trace-attach"] if platform.can_record else []
        Build(platform).cargo("clippy", "--locked", "-p", "tensor_trace", *library, "--", "-D", "warnings")


if __name__ == "__main__":
    main()
