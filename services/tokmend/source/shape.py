"""Read a model's sizes from its config and the headers of its weights."""

import math
from pathlib import Path

from safetensors import SafetensorError, safe_open

from tokmend.errors import InputError
from tokmend.report.source import Shape
from tokmend.source.families import Config, stays_tied, text_configs

CAUSAL_ENDINGS = ("ForCausalLM", "LMHeadModel")
GENERATING_ENDINGS = ("ForConditionalGeneration", "ForVisionText2Text", "ForImageTextToText")
"""These are encoder-decoders, and causal models that also take images or sound."""


def read_shape(config: Config, parameters: int | None) -> Shape | None:
    names = config.get("architectures") or ()
    must_tie = stays_tied(config)
    config = {key: value for each in text_configs(config) for key, value in each.items()}
    endings = CAUSAL_ENDINGS + (() if config.get("is_encoder_decoder") else GENERATING_ENDINGS)
    rows = _size(config, "vocab_size")
    hidden_size = _size(config, "hidden_size", "n_embd", "d_model", "dim", "n_embed")
    if rows is None or hidden_size is None:
        return None
    return Shape(
        parameters=parameters,
        rows=rows,
        hidden_size=_size(config, "embedding_size", "word_embed_proj_dim") or hidden_size,
        # transformers 4 leaves the key out of a saved config exactly when it is true.
        tied=bool(config.get("tie_word_embeddings", True)),
        kv_bytes_per_token=_kv_bytes_per_token(config, hidden_size),
        context_tokens=_size(config, "max_position_embeddings", "n_positions", "max_seq_len"),
        causal=any(name.endswith(endings) for name in names),
        stays_tied=must_tie,
        weight_bytes=_weight_bytes(config),
    )


def count_parameters(path: Path) -> int:
    """Count from the header of a safetensors file, which must be whole."""
    try:
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
            return sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    except (OSError, SafetensorError) as error:
        way_out = "download it again (with git, `lfs pull`)"
        message = f"{path} is not a whole safetensors file; {way_out}"
        raise InputError("model-damaged", message) from error


def _kv_bytes_per_token(config: Config, hidden_size: int) -> int | None:
    layers = _size(
        config, "num_decoder_layers", "decoder_layers", "num_hidden_layers", "n_layer", "num_layers"
    )
    heads = _size(config, "num_attention_heads", "n_head", "num_heads", "decoder_attention_heads")
    is_masked = any(name.endswith("ForMaskedLM") for name in config.get("architectures") or ())
    if layers is None or heads is None or is_masked:
        return None
    if latent := _size(config, "kv_lora_rank"):
        values = latent + (_size(config, "qk_rope_head_dim") or 0)
    else:
        kv_heads = 1 if config.get("multi_query") else _size(config, "num_key_value_heads") or heads
        values = 2 * kv_heads * (_size(config, "head_dim", "d_kv") or hidden_size // heads)
    return layers * values * _weight_bytes(config)


def _weight_bytes(config: Config) -> int:
    return 2 if (config.get("dtype") or config.get("torch_dtype")) in ("bfloat16", "float16") else 4


def _size(config: Config, *keys: str) -> int | None:
    """Read the first of these keys that the config sets; each architecture has its own names."""
    values = (config.get(key) for key in keys)
    return next((value for value in values if isinstance(value, int) and value > 0), None)
