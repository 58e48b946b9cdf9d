"""Writes small GGUF models with random weights, whose output layers end in different ways."""

import runpy
import sys

import numpy as np
from conftest import ROOT

WIDTH, N_VOCAB = 256, 700


def _gguf():
    source = runpy.run_path(str(ROOT / "scripts/llama_source.py"))["llama_source"]()
    sys.path.append(f"{source}/gguf-py")
    import gguf

    return gguf


def write(path, architecture, output_type="F32", **keys):
    """`keys` are the architecture's own, such as logit_scale."""
    gguf = _gguf()
    writer = gguf.GGUFWriter(path, architecture)
    sizes = {"context_length": 256, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    for name, size in (sizes | {"block_count": 1, "attention.head_count": 4}).items():
        writer.add_uint32(f"{architecture}.{name}", size)
    for name, value in (keys | {"attention.layer_norm_rms_epsilon": 1e-5}).items():
        writer.add_float32(f"{architecture}.{name}", value)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    n_words = N_VOCAB - len(tokens)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"w{number}" for number in range(n_words)])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * n_words)

    random = np.random.default_rng(0)

    def normal(*shape):
        return random.standard_normal(shape, dtype=np.float32) / 8

    kind = gguf.GGMLQuantizationType[output_type]
    embedding = gguf.quants.quantize(normal(N_VOCAB, WIDTH), kind)
    writer.add_tensor("token_embd.weight", embedding, raw_dtype=kind)
    norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]
    if architecture == "gemma2":
        norms += ["blk.0.post_attention_norm", "blk.0.post_ffw_norm"]
    for name in norms:
        writer.add_tensor(f"{name}.weight", 1 + normal(WIDTH))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", normal(WIDTH, WIDTH))
    if architecture == "qwen2":
        writer.add_tensor("output.bias", 8 * normal(N_VOCAB))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
