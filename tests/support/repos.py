"""Model folders that look right from outside, written in a millisecond and without torch."""

import json

import numpy as np
from safetensors.numpy import save

CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 400,
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}


def weights(rows=400):
    return save({"model.embed_tokens.weight": np.zeros((rows, 8), np.float32)})


def model_files(config=None, files=None):
    """A model's files by name. `config` and `files` add to them, and None takes a file away."""
    content = {
        "config.json": json.dumps(CONFIG | (config or {})),
        "tokenizer.json": "{}",
        "tokenizer_config.json": "{}",
        "model.safetensors": weights(),
    } | (files or {})
    return {name: data for name, data in content.items() if data is not None}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def card(**metadata):
    return f"---\n{json.dumps(metadata)}\n---\n# A model\n"
