"""English for replay and evaluation, written by the original model where there is no other."""

import torch

from tokmend.model.network import Network
from tokmend.model.objective import Objective
from tokmend.scripts.languages import english

GENERATED = "text that the original model wrote"
BUILT_IN = "the built-in English sample"

_OPENINGS = (
    "The", "In", "A", "On", "He", "She", "It", "We", "They", "But", "After", "When", "Police",
    "Officials", "Last", "This", "There", '"I', "According", "How", "You", "def", "import", "If",
    "Mr", "For", "At", "One", "As", "Some", "What", "class",
)  # fmt: skip


@torch.no_grad()
def write_english(
    network: Network, objective: Objective, passages: int, tokens: int, seed: int
) -> list[str]:
    """Plain samples of the model's own distribution. Only a causal model can write any."""
    if network.kind != "causal":
        return list(english().sample)
    openings = [_OPENINGS[index % len(_OPENINGS)] for index in range(passages)]
    rows = [[objective.prefix, *objective.encode(opening)[:1]] for opening in openings]
    prompts = torch.tensor(rows, device=network.device.place)
    torch.manual_seed(seed)
    written = network.module.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=tokens,
        do_sample=True,
        top_k=200,
        top_p=1.0,
        temperature=1.0,
        repetition_penalty=1.0,
        pad_token_id=objective.prefix,
        use_cache=True,
    )
    texts = objective.tokenizer.decode_batch(written[:, 1:].tolist())
    return [text for text in (text.replace("\ufffd", "").strip() for text in texts) if text]
