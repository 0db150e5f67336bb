"""GGUF files written by the `gguf` package."""

import gguf
import numpy as np


def write_gguf(path, alignment=32, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment != 32:
        writer.add_custom_alignment(alignment)
    writer.add_float32("x.ratio", 0.25)
    writer.add_bool("x.flag", True)
    writer.add_array("x.words", ["a", 'b"é'])
    for number, kind in enumerate(gguf.GGMLQuantizationType):
        # The package's size for this type isn't ggml's; no model file uses it.
        if kind.name != "Q8_1":
            data = np.zeros((3, 2, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
            writer.add_tensor(f"blk.{number}.ffn_up_exps.weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
