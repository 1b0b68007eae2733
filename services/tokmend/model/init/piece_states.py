"""What the original's first layers make of each new token's old pieces.

A piece's own row can be a byte that means nothing. The first layers put the pieces together at the
last one, and add the result to the stream that the rows are in. So a new row can start with it.
"""

import math

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tokmend.model.checkpoint.load import LanguageModel, outputs_of
from tokmend.model.data.objective import by_length
from tokmend.model.data.pieces import OldPieces

_DEPTHS = (0.0, 0.07, 0.2)
_MOST_LENGTH = 2.0
"""A change is cut to this many times the median length, since a piece can be an attention sink."""
_TOKENS_A_WINDOW = 16


def early_changes(model: LanguageModel, old: OldPieces, start: int) -> list[Tensor]:
    """Give what each stretch of the first layers adds at a token's last piece, after `start`.

    Each is centred, and about as long as a row. A model whose states have another shape gives none.
    """
    blocks, embedding = model.blocks(), model.embedding.weight
    depths = sorted({max(math.ceil(share * len(blocks)), 1) for share in _DEPTHS})
    if depths[-1] >= len(blocks):
        return []
    spelled, watched = (
        [[start, *each] for each in old.of.values()],
        [blocks[depth - 1] for depth in depths],
    )
    states = embedding.new_empty(
        len(depths) + 1, len(spelled), embedding.shape[1], dtype=torch.float32
    )
    lengths = [len(row) for row in spelled]
    for slots in by_length(lengths, _TOKENS_A_WINDOW * model.preset.windows):
        ids = pad_sequence([torch.tensor(spelled[at]) for at in slots], batch_first=True)
        first = model.states({"input_ids": ids}, before=blocks[0])
        with outputs_of(watched) as seen:
            model.states({"input_ids": ids}, before=blocks[depths[-1]])
        shapes = [each.shape for each in (first, *seen)]
        if shapes != [(*ids.shape, embedding.shape[1])] * len(states):
            return []
        lasts = torch.arange(len(slots)), torch.tensor([lengths[at] - 1 for at in slots])
        states[:, slots] = torch.stack([each[lasts].float() for each in (first, *seen)])
    length = embedding[::64].float().norm(dim=1).mean()
    return [length * _standardized(change) for change in states.diff(dim=0)]


def _standardized(changes: Tensor) -> Tensor:
    centred = changes - changes.mean(0)
    scaled: Tensor = centred / centred.norm(dim=1).median().clamp(min=1e-12)
    return scaled.renorm(2, 0, _MOST_LENGTH)
