"""Writes a Llama checkpoint with a byte-level tokenizer as a GGUF file that llama.cpp can run, quantised by llama-quantize.

    python make_gguf.py ID OUT TYPE
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, LlamaConfig


def add_sizes(writer: gguf.GGUFWriter, config: LlamaConfig) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def add_tokenizer(writer: gguf.GGUFWriter, name: str, config: LlamaConfig) -> None:
    tokenizer = json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)


def with_pairs_adjacent(weight: np.ndarray, heads: int) -> np.ndarray:
    """Transformers rotates the two halves of a head against each other, and llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def convert(name: str, out: str, kind: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    rotated = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    with tempfile.TemporaryDirectory(dir=Path(out).parent) as folder:
        exact = Path(folder, "exact.gguf")
        rounded = Path(folder, "rounded.gguf")
        writer = gguf.GGUFWriter(exact, "llama")
        add_sizes(writer, config)
        writer.add_rope_freq_base(config.rope_theta)
        add_tokenizer(writer, name, config)
        for own, parameter in model.named_parameters():
            weight = parameter.data.numpy()
            heads = rotated.get(own.split(".")[-2])
            writer.add_tensor(names.get_name(own, try_suffixes=[".weight"]), with_pairs_adjacent(weight, heads) if heads else weight)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        subprocess.run(["llama-quantize", exact, rounded, kind], check=True)
        rounded.rename(out)


if __name__ == "__main__":
    convert(*sys.argv[1:])
