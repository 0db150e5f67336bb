"""Block traces whose answers are known, in the kernel's binary form and through the real blkparse."""

import shutil
import struct
import subprocess

CODES = {letter: code for code, letter in enumerate("Q M F G S R D C P U UT I X B A".split(), 1)}  # noqa: SIM905
# blkparse drops events that lack a category, so each has the one that the kernel gives it.
STAGES = {"R": 32, "D": 64, "C": 128}
FLAGS = {"R": 1, "W": 2, "F": 4, "S": 8, "P": 512, "A": 2048, "M": 4096, "D": 8192}
NVME = 259 << 20


class Capture:
    def __init__(self):
        self.events = []

    def add(self, time, action, sector=0, sectors=0, flags="RA", payload=b"", device=NVME, error=0):
        category = STAGES.get(action, 16) | sum(FLAGS[flag] for flag in flags) | (0 if "P" in flags else 256)
        self.events.append(
            (time, sector, sectors * 512, category << 16 | CODES[action], device, error, payload)
        )

    def message(self, time, text):
        self.events.append((time, 0, 0, 1024 << 16 | 2, NVME, 0, text))

    def request(self, time, sector, sectors, latency=100, **details):
        """Issued at `time`."""
        for offset, action in [(-3, "Q"), (-2, "G"), (-1, "I"), (0, "D"), (latency, "C")]:
            self.add(time + offset, action, sector, sectors, **details)

    def write(self, folder, order="<", cpus=2):
        files = [bytearray() for _ in range(cpus)]
        for number, (time, sector, size, action, device, error, payload) in enumerate(sorted(self.events)):
            sequence, cpu = divmod(number, cpus)
            fields = (
                0x65617407,
                sequence + 1,
                time,
                sector,
                size,
                action,
                700,
                device,
                cpu,
                error,
                len(payload),
            )
            files[cpu] += struct.pack(f"{order}IIQQIIIIIHH", *fields) + payload
        for cpu, data in enumerate(files):
            (folder / f"nvme0n1.blktrace.{cpu}").write_bytes(data)
        return folder / "nvme0n1.blktrace.*"


def blkparse(folder, *options):
    assert shutil.which("blkparse"), "this test needs blkparse, from the package blktrace"
    text = subprocess.check_output(["blkparse", "-i", "nvme0n1", *options], cwd=folder)
    (folder / "capture.txt").write_bytes(text)
    return folder / "capture.txt"


def filefrag(extents, block=4096, name="model.gguf"):
    """`extents` holds the first logical block, first physical block and length of each."""
    blocks = sum(length for *_, length in extents)
    lines = [f"File size of {name} is {blocks * block} ({blocks} blocks of {block} bytes)"]
    for number, (logical, physical, length) in enumerate(extents):
        ranges = f"{logical:8}..{logical + length - 1:8}: {physical:10}..{physical + length - 1:10}"
        lines.append(
            f"{number:4}: {ranges}: {length:6}:   {'last,eof' if number == len(extents) - 1 else ''}"
        )
    return "\n".join([*lines, f"{name}: {len(extents)} extents found\n"])


def write_small(folder):
    """For `support.small`: its file's first 3,072 bytes lie at sector 100, and the rest at sector 20."""
    (folder / "small.filefrag").write_text(filefrag([(0, 100, 6), (6, 20, 6)], block=512))
    capture = Capture()
    capture.request(900_000, 100, 2)
    capture.request(1_203_500, 104, 1, latency=300)
    capture.add(1_203_900, "D", 105, 2)
    capture.add(1_203_950, "R", 105, 2)
    capture.request(1_204_000, 105, 2)
    capture.request(1_210_500, 20, 1, flags="WS")
    capture.request(1_303_500, 104, 1, latency=500)
    capture.request(9_000_000, 21, 1)
    (folder / "capture").mkdir()
    capture.write(folder / "capture")
