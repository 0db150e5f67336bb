"""Writes and reads trace records with `struct`, sharing nothing with the extension."""

import struct
from dataclasses import dataclass, field

OPS = """NONE DUP ADD ADD_ID ADD1 ACC SUB MUL DIV SQR SQRT LOG SIN COS SUM SUM_ROWS CUMSUM MEAN ARGMAX
COUNT_EQUAL REPEAT REPEAT_BACK CONCAT SILU_BACK NORM RMS_NORM RMS_NORM_BACK GROUP_NORM L2_NORM MUL_MAT
MUL_MAT_ID OUT_PROD SCALE SET CPY CONT RESHAPE VIEW PERMUTE TRANSPOSE GET_ROWS GET_ROWS_BACK SET_ROWS DIAG
DIAG_MASK_INF DIAG_MASK_ZERO SOFT_MAX SOFT_MAX_BACK ROPE ROPE_BACK CLAMP CONV_TRANSPOSE_1D IM2COL IM2COL_BACK
IM2COL_3D CONV_2D CONV_3D CONV_2D_DW CONV_TRANSPOSE_2D POOL_1D POOL_2D POOL_2D_BACK UPSCALE PAD
PAD_REFLECT_1D ROLL ARANGE TIMESTEP_EMBEDDING ARGSORT TOP_K LEAKY_RELU TRI FILL FLASH_ATTN_EXT FLASH_ATTN_BACK
SSM_CONV SSM_SCAN WIN_PART WIN_UNPART GET_REL_POS ADD_REL_POS RWKV_WKV6 GATED_LINEAR_ATTN RWKV_WKV7 SOLVE_TRI
UNARY MAP_CUSTOM1 MAP_CUSTOM2 MAP_CUSTOM3 CUSTOM CROSS_ENTROPY_LOSS CROSS_ENTROPY_LOSS_BACK OPT_STEP_ADAMW
OPT_STEP_SGD GLU""".split()  # noqa: SIM905
OPS += [f"UNKNOWN_{code}" for code in range(len(OPS), 256)]
PHASES = ["PROMPT", "GENERATE"]
MEMORIES = ["DISK", "BUFFER"]
NAME_BYTES = {1024: (128, 128), 256: (24, 20)}

LOGGED_COLUMNS = ", ".join(
    ["timestamp_ns, token_id, logged_layer_id, thread_id, operation_type, phase, dst_name, num_sources"]
    + [f"src{n}_{part}" for n in range(4) for part in ("name", "offset", "size", "memory", "ptr")]
    + ["expert_ids, num_experts"]
)


@dataclass
class Source:
    name: str | bytes
    size: int
    offset: int = 77
    memory: str = "BUFFER"
    ptr: int = 0x7F0000001000


@dataclass
class Op:
    op: str
    dst: str | bytes
    sources: list = field(default_factory=list)
    experts: list = field(default_factory=list)
    layer: int | None = None
    timestamp: int = 1
    token: int = 0
    phase: str = "GENERATE"
    thread: int = 40000
    trailer: bytes = b""


def _name(text, size):
    return (
        text[:size].ljust(size, b"\0") if isinstance(text, bytes) else _name(text.encode()[: size - 1], size)
    )


def trailer(number, tokens, duration=None, name=None, experts=None, text=None, stats=None, version=1):
    """`stats` are the eleven fields of docs/formats.md, in order."""
    parts = [number, duration, name, experts, text, stats]
    flags = sum(1 << bit for bit, part in enumerate(parts) if part is not None)
    detail = name.encode() if name else sum(1 << expert for expert in experts or []).to_bytes(64, "little")
    start = b"\xf7TTR", version, flags, number, tokens, duration or 0, detail, (text or "").encode()
    return struct.pack("<4sBBIHQ64s31sQIId7f", *start, *(stats or [0] * 11))


def encode(ops, size=1024):
    dst_bytes, source_bytes = NAME_BYTES[size]
    records = []
    for op in ops:
        layer = 65535 if op.layer is None else op.layer
        codes = OPS.index(op.op), PHASES.index(op.phase), len(op.sources)
        record = struct.pack("<QIHHBBB5x", op.timestamp, op.token, layer, op.thread, *codes)
        record += _name(op.dst, dst_bytes)
        for s in op.sources:
            fields = s.ptr, s.size, 65535, MEMORIES.index(s.memory), s.offset, 0xFFFFFFFF
            record += _name(s.name, source_bytes) + struct.pack("<QIHBxQI4x", *fields)
        if size == 1024:
            ids = op.experts + [0] * (16 - len(op.experts))
            record = record.ljust(792, b"\0") + struct.pack("<16iB", *ids, len(op.experts)) + op.trailer
        records.append(record.ljust(size, b"\0"))
    return b"".join(records)


def decode(data, size=1024):
    """A tuple of LOGGED_COLUMNS for each record that isn't empty."""
    dst_bytes, source_bytes = NAME_BYTES[size]

    def text(start, length):
        return data[start : start + length].split(b"\0")[0].decode(errors="replace")

    for at in range(0, len(data), size):
        timestamp, token, layer, thread, op, phase, count = struct.unpack_from("<QIHHBBB", data, at)
        if timestamp == 0:
            continue
        row = [timestamp, token, None if layer == 65535 else layer, thread, OPS[op], PHASES[phase]]
        row += [text(at + 24, dst_bytes), count]
        for slot in range(count):
            start = at + 24 + dst_bytes + slot * (source_bytes + 32)
            ptr, length, _, memory, offset = struct.unpack_from("<QIHBxQ", data, start + source_bytes)
            row += [text(start, source_bytes), offset, length, MEMORIES[memory], ptr]
        experts = data[at + 856] if size == 1024 else 0
        ids = list(struct.unpack_from(f"<{experts}i", data, at + 792)) if experts else None
        yield (*row, *[None] * (5 * (4 - count)), ids, experts)


def export(ops):
    """The JSON document that the tracer's own tool writes for these ops."""

    def source(s):
        place = "disk_offset" if s.memory == "DISK" else "buffer_id"
        fields = {"name": s.name, "tensor_ptr": hex(s.ptr), "size_bytes": s.size, "memory_source": s.memory}
        return {**fields, place: s.offset}

    entries = [
        {
            "entry_id": number,
            "timestamp_ns": op.timestamp,
            "token_id": op.token,
            "layer_id": op.layer,
            "thread_id": op.thread,
            "phase": op.phase,
            "operation_type": op.op,
            "dst_name": op.dst,
            "num_sources": len(op.sources),
            "sources": [source(s) for s in op.sources],
            "expert_ids": op.experts,
            "num_experts": len(op.experts),
        }
        for number, op in enumerate(ops)
    ]
    return {"token_id": ops[0].token, "metadata": {"total_entries": len(ops)}, "entries": entries}
