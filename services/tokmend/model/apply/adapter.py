"""An adapter of the original becomes one of its repair, which stock peft loads."""

import json
import time
from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import load_file
from torch import Tensor

from tokmend.errors import InputError
from tokmend.model.apply.changes import Changes
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel, refusing
from tokmend.model.checkpoint.probe import save_probe
from tokmend.model.checkpoint.save import CHECKPOINT, save_checkpoint
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.init.student import REPLAY
from tokmend.model.inputs import ModelInputs
from tokmend.report.quality import Initialization
from tokmend.source.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS

METHOD = "they are the earlier repair's, on which this adapter is loaded"
_MERGE_IT = "merge it into its base model, and apply the repair to that"


def carry_to_adapter(
    inputs: ModelInputs, adapter: Path, repaired: Path, loaded_on: dict[str, str | None], out: Path
) -> Initialization:
    """`inputs.source` is the original, and `loaded_on` names the repair in the adapter's config.

    The layers' adapters stay as they are. Only tensors with a row for each id have to grow.
    """
    began, device = time.monotonic(), best_device()
    changes = Changes.between(inputs.source, repaired, device)
    model = LanguageModel.load(inputs.source, device)
    growth = Growth(model.rows, changes.rows, inputs.new_tokens.tokens)
    with refusing(f"{ADAPTER_WEIGHTS} cannot be read", "fetch it again"):
        stored = load_file(adapter / ADAPTER_WEIGHTS)
    tensors = {name: _grown(name, each, growth, changes, inputs) for name, each in stored.items()}
    (out / CHECKPOINT).mkdir()
    save_tensors(tensors, out / CHECKPOINT / ADAPTER_WEIGHTS, metadata={"format": "pt"})
    config = json.loads((adapter / ADAPTER_CONFIG).read_bytes()) | loaded_on
    (out / CHECKPOINT / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    parameters, tied = model.parameters, model.tied
    _merge(model, adapter)
    Replay.gather(inputs, Objective(model, inputs.old_tokenizer)).write(out / REPLAY, indent=None)
    distinct = {delta.data_ptr(): delta.numel() for delta in changes.deltas.values()}
    return Initialization(
        method=METHOD,
        rows=len(growth.tokens),
        parameters_before=parameters,
        parameters_after=sum(distinct.values()),
        tied_before=tied,
        tied_after=changes.tied,
        seconds=time.monotonic() - began,
        adapter=True,
    )


def write_merged(base: Path, adapter: Path, out: Path) -> None:
    """Write the checkpoint that an adapter and its base make together, and its probe."""
    model = LanguageModel.load(base, best_device())
    growth = _merge(model, adapter)
    save_checkpoint(model, growth, [*model.stored_names], out / CHECKPOINT)
    for settings in base.glob("generation_config.json"):
        (out / CHECKPOINT / settings.name).write_bytes(settings.read_bytes())
    save_probe(model, out)


def _merge(model: LanguageModel, adapter: Path) -> Growth:
    growth = Growth(model.rows, model.rows, ())
    # An adapter of a tied matrix acts on one side only, which a merge would lose.
    is_one_sided = any(
        model.rows in each.shape for each in load_file(adapter / ADAPTER_WEIGHTS).values()
    )
    grow(model, growth, untie=is_one_sided)
    with refusing("peft cannot merge the adapter into the repair's original", _MERGE_IT):
        PeftModel.from_pretrained(model.module, adapter).merge_and_unload()
    model.module.eval().requires_grad_(False)
    return growth


@torch.no_grad()
def _grown(
    name: str, tensor: Tensor, growth: Growth, changes: Changes, inputs: ModelInputs
) -> Tensor:
    """A whole matrix gets the repair's changes. In a LoRA factor, a new id is its pieces' mean."""
    module = name.removeprefix("base_model.model.")
    owners = [each for each in changes.axes if module.startswith(each.rpartition(".")[0] + ".")]
    if not owners or not any(size >= growth.rows_before for size in tensor.shape):
        return tensor
    if growth.rows_before not in tensor.shape:
        raise InputError("not-a-sibling", f"the adapter has rows of its own in {name}; {_MERGE_IT}")
    grown = growth.grown(tensor, tensor.shape.index(growth.rows_before))
    for owner in owners:
        if "lora_" not in module and owner.rpartition(".")[2] == module.rpartition(".")[2]:
            changes.add_rows(grown, owner, inputs)
    return grown
