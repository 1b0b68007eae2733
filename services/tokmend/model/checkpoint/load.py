"""A language model in memory, whatever its architecture."""

import copy
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import torch
import transformers
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.errors import InputError
from tokmend.model.checkpoint.names import find_stored_names, saved_name
from tokmend.model.checkpoint.stored import CONFIG, StoredCheckpoint
from tokmend.model.checkpoint.trace import Trace
from tokmend.model.device import frozen_dtype, is_out_of_memory, release_memory
from tokmend.model.presets import PRESETS, Preset
from tokmend.source.families import stays_tied, text_configs
from tokmend.source.files import MODULES
from tokmend.source.shape import CAUSAL_ENDINGS, GENERATING_ENDINGS

Kind = Literal["causal", "masked", "encoder-decoder", "embedding"]

_LOADERS = {
    "causal": "AutoModelForCausalLM",
    "masked": "AutoModelForMaskedLM",
    "encoder-decoder": "AutoModelForSeq2SeqLM",
    "embedding": "AutoModel",
}
_SMALL_PARAMETERS = 10_000_000
"""Such a model loads faster than garbage is collected, and needs no room made for it."""


class _Reached(Exception):
    """Ends a forward pass early."""


@dataclass(frozen=True)
class LanguageModel:
    """Of a model that also takes images or sound, this shows the text side alone."""

    module: Any
    """The transformers model is frozen and in evaluation mode."""
    kind: Kind
    stored: StoredCheckpoint
    device: torch.device
    trace: Trace
    stored_names: Mapping[str, str]

    @classmethod
    def load(
        cls,
        folder: Path,
        device: torch.device,
        kind: Kind | None = None,
        *,
        beside: "LanguageModel | None" = None,
    ) -> Self:
        """By default the folder's own files tell the kind.

        Weights that equal those of `beside` share their memory, so neither model may be changed.
        """
        stored = StoredCheckpoint.read(folder)
        if stored.parameters > _SMALL_PARAMETERS:
            release_memory(device)  # An earlier stage can leave its model in a cycle.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with refusing(f"transformers cannot load {folder}", "give a model that it loads"):
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            kind = kind or ("embedding" if (folder / MODULES).exists() else _kind(config))
            module, loading = _loader(config, kind).from_pretrained(
                folder,
                dtype=frozen_dtype(device),
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        # An embedding model pools by itself, and often leaves BERT's pooler out.
        if missing := sorted(n for n in loading["missing_keys"] if not n.startswith("pooler.")):
            message = f"{folder} has no {missing[0]}; give a checkpoint with all of its weights"
            raise InputError("model-unsupported", message)
        names = find_stored_names(module, stored)
        if beside:
            _share_equal_weights(module, beside)
        module = module.to(device).eval().requires_grad_(False)
        return cls(module, kind, stored, device, _trace(module, kind), names)

    @property
    def preset(self) -> Preset:
        return PRESETS[self.device.type]

    @property
    def text_config(self) -> Any:
        return self.module.config.get_text_config()

    @property
    def embedding(self) -> nn.Embedding:
        embedding: nn.Embedding = self.module.get_input_embeddings()
        return embedding

    @property
    def head(self) -> nn.Linear:
        head: nn.Linear = self.module.get_output_embeddings()
        return head

    @property
    def matrices(self) -> list[Tensor]:
        """Give the embedding's weight, and the head's where there is one."""
        return [self.embedding.weight, *([] if self.kind == "embedding" else [self.head.weight])]

    @property
    def rows(self) -> int:
        return len(self.embedding.weight)

    @property
    def tied(self) -> bool:
        return self.kind != "embedding" and self.head.weight is self.embedding.weight

    @cached_property
    def may_untie(self) -> bool:
        """Tell whether a head of its own would be used, by transformers and by every runtime."""
        if not self.tied:
            return True
        if self.kind != "causal" or stays_tied(self.stored.config):
            return False
        # transformers 4 refuses a head beside names that lack the base model's prefix.
        [name, *_] = self.names_of(self.embedding.weight)
        stored = self.stored_name(name) or name
        if stored not in (name, saved_name(self._untied, name)):
            return False
        # Some families tie whatever the config says, and others would untie more than the head.
        return len([*self._untied.parameters()]) == len([*self.module.parameters()]) + 1

    @cached_property
    def _untied(self) -> Any:
        return self.built(untied(self.stored.config))

    def built(self, config: Mapping[str, Any]) -> Any:
        """Build what a config.json describes, with no weights."""
        with tempfile.TemporaryDirectory() as folder:  # Only a file is read as a user's would be.
            Path(folder, CONFIG).write_text(json.dumps(config), encoding="utf-8")
            parsed = type(self.module.config).from_pretrained(folder)
        with torch.device("meta"):
            return type(self.module)(parsed)

    def new_name(self, parameter: str) -> str:
        """Name the matrix that untying adds, in the manner of the one that is stored."""
        [embedding, *_] = self.names_of(self.embedding.weight)
        as_saved = self.stored_name(embedding) in (None, saved_name(self._untied, embedding))
        return saved_name(self._untied, parameter) if as_saved else parameter

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.module.parameters())

    @cached_property
    def context_tokens(self) -> int:
        stated = getattr(self.text_config, "max_position_embeddings", None)
        if not isinstance(stated, int) or stated <= 0:
            return 512
        # RoBERTa counts its positions on from the id of its padding.
        offsets = (
            module.padding_idx + 1
            for name, module in self.module.named_modules()
            if "position_embeddings" in name and getattr(module, "padding_idx", None) is not None
        )
        return stated - int(next(offsets, 0))

    def names_of(self, tensor: Tensor) -> list[str]:
        return [name for name, t in self.module.state_dict(keep_vars=True).items() if t is tensor]

    def stored_name(self, parameter: str) -> str | None:
        return self.stored_names.get(parameter)

    def stacks(self) -> list[nn.ModuleList]:
        """Give the lists of layers that text passes through: one, or an encoder's and decoder's."""
        lists = {n: m for n, m in self.module.named_modules() if isinstance(m, nn.ModuleList)}
        return [
            stack
            for name, stack in lists.items()
            if not any(name.startswith(f"{other}.") for other in lists)
            if any(used.startswith(f"{name}.") for used in self.trace.used)
        ]

    def blocks(self) -> list[nn.Module]:
        """Give the layers of the first stack, which in a causal model is the only one."""
        return [block for stack in self.stacks()[:1] for block in stack]

    def middle_block(self) -> list[nn.Module]:
        """The list is empty where no stack was found."""
        blocks = self.blocks()
        return blocks[len(blocks) // 2 :][:1]

    def linear_layers(self) -> dict[str, nn.Linear]:
        """Find the stacks' layers by name, but none that is stored in another form."""
        inside = {module for stack in self.stacks() for module in stack.modules()}
        # Mamba's fused kernels read this layer's weight, and would pass over an adapter.
        inside -= {getattr(each, "out_proj", None) for each in inside if hasattr(each, "A_log")}
        return {
            name: module
            for name, module in self.module.named_modules()
            if module in inside and type(module) in (nn.Linear, Conv1D)
            if name in self.trace.used and self.stored_name(f"{name}.weight")
        }

    def states(
        self, inputs: dict[str, Tensor], before: nn.Module | None = None, **options: Any
    ) -> Tensor:
        """Give the input of the head, or of another module, and compute nothing from there on."""
        seen = []

        def stop(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            seen.append(arguments[0])
            raise _Reached

        with (before or self.head).register_forward_pre_hook(stop), suppress(_Reached):
            self.logits(inputs, **options)
        return seen.pop()

    def logits(self, inputs: dict[str, Tensor], **options: Any) -> Tensor:
        """An embedding model has no head, and gives its last states."""
        if self.kind not in ("masked", "embedding"):
            options.setdefault("use_cache", False)
        placed = {name: tensor.to(self.device) for name, tensor in inputs.items()}
        output = self.module(**placed, **options)
        logits: Tensor = output.last_hidden_state if self.kind == "embedding" else output.logits
        return logits

    @property
    def logit_scale(self) -> float:
        """Cohere and Granite scale what their heads give."""
        return self.trace.logit_scale

    def finish(self, products: Tensor) -> Tensor:
        """Give the logits for the head's output. Gemma 2 caps them."""
        logits = products.float() if self.logit_scale == 1 else products.float() * self.logit_scale
        cap = self.trace.logit_cap
        return torch.tanh(logits / cap) * cap if cap else logits


def untied(config: Mapping[str, Any]) -> dict[str, Any]:
    """Loaders look for the tie at different levels of a nested config."""
    patched = copy.deepcopy(dict(config))
    for each in text_configs(patched):
        assert isinstance(each, dict)
        each["tie_word_embeddings"] = False
    return patched


@contextmanager
def refusing(what: str, way_out: str = "pass --tokenizer-only") -> Iterator[None]:
    """Turn whatever an architecture's own code raises into a refusal that quotes it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError("model-unsupported", f"{what} ({cause}); {way_out}") from error


@contextmanager
def outputs_of(blocks: Iterable[nn.Module]) -> Iterator[list[Tensor]]:
    """Collect the hidden states that these blocks give, in the order in which they run."""
    seen: list[Tensor] = []

    def note(_: nn.Module, __: object, output: Any) -> None:
        seen.append(output[0] if isinstance(output, tuple | list) else output)

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(note))
        yield seen


def _share_equal_weights(module: nn.Module, other: LanguageModel) -> None:
    """They reach the device one by one, so that it never holds both copies of a frozen body."""
    theirs = dict(other.module.named_parameters())
    for name, weight in module.named_parameters():
        placed = weight.data.to(other.device)
        weight.data = theirs[name].data if name in theirs and placed.equal(theirs[name]) else placed


def _kind(config: Any) -> Kind:
    if config.is_encoder_decoder:
        return "encoder-decoder"
    names = config.architectures or ()
    if any(name.endswith(CAUSAL_ENDINGS) for name in names):
        return "causal"
    return "masked" if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING else "causal"


def _loader(config: Any, kind: Kind) -> Any:
    """The Auto classes lack many models with towers, and give only the text side of others."""
    endings = ("EncoderModel",) if kind == "embedding" else GENERATING_ENDINGS
    for name in config.architectures or ():
        if name.endswith(endings) and hasattr(transformers, name):
            return getattr(transformers, name)
    return getattr(transformers, _LOADERS[kind])


def _trace(module: Any, kind: Kind) -> Trace:
    name = type(module).__name__
    with refusing(f"{name} does not run on text alone"):
        head = None if kind == "embedding" else module.get_output_embeddings()
        if kind == "embedding" or isinstance(head, nn.Linear):
            trace = Trace.of(module, head, has_decoder=kind == "encoder-decoder")
            if trace.has_plain_head:
                return trace
    message = f"{name} has no single linear head over its vocabulary; pass --tokenizer-only"
    raise InputError("model-unsupported", message)
