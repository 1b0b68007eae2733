"""Rows that begin alike, read as one tree, so that what they share is computed once.

Each token attends to its ancestors alone, as in SpecInfer's tree attention (Miao et al., 2024).
"""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import by_length
from tokmend.model.device import is_out_of_memory

Path = tuple[int, ...]

_PROBE = ((1, 2, 3), (1, 4, 5, 6), (1, 2, 7))
_MOST_ERROR = 0.03
"""This is relative, and leaves room for the rounding of bf16."""
_TOKENS_AT_ONCE = 2048


class TreeReader:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    @torch.no_grad()
    def states(self, paths: Sequence[Path]) -> Tensor:
        """Give the final state after each path, [paths, width]."""
        window = getattr(self._model.text_config, "sliding_window", None) or torch.inf
        is_tree = max(map(len, paths)) <= window and self._takes_trees
        return self._as_tree(paths) if is_tree else self._as_rows(paths)

    @cached_property
    def _takes_trees(self) -> bool:
        """A recurrent layer, or attention that is biased by distance, ignores the tree."""
        try:
            found = self._as_tree(_PROBE).float()
        except Exception as error:  # Each family refuses a mask of four axes in its own way.
            if is_out_of_memory(error):
                raise
            return False
        wanted = self._as_rows(_PROBE).float()
        most = _MOST_ERROR if self._model.head.weight.dtype != torch.float32 else 1e-4
        return bool((found - wanted).norm() <= most * wanted.norm())

    def _as_tree(self, paths: Sequence[Path]) -> Tensor:
        nodes: dict[Path, int] = {}
        for path in paths:
            known = next((at for at in range(len(path), 0, -1) if path[:at] in nodes), 0)
            for end in range(known + 1, len(path) + 1):
                nodes[path[:end]] = len(nodes)
        visible = torch.eye(len(nodes), dtype=torch.bool)
        for path, node in nodes.items():
            if len(path) > 1:
                visible[node] |= visible[nodes[path[:-1]]]
        dtype = self._model.head.weight.dtype
        mask = torch.where(visible, 0.0, torch.finfo(dtype).min).to(dtype)
        inputs = {
            "input_ids": torch.tensor([[path[-1] for path in nodes]]),
            "position_ids": torch.tensor([[len(path) - 1 for path in nodes]]),
            "attention_mask": mask[None, None],
        }
        return self._model.states(inputs)[0, [nodes[path] for path in paths]]

    def _as_rows(self, paths: Sequence[Path]) -> Tensor:
        row_of: dict[Path, Path] = {}
        for path in sorted(paths, key=len, reverse=True):
            if path not in row_of:
                row_of |= {path[:end]: path for end in range(1, len(path) + 1)}
        rows, states = list(dict.fromkeys(row_of[path] for path in paths)), dict[Path, Tensor]()
        for group in by_length([len(row) for row in rows], _TOKENS_AT_ONCE):
            width = len(rows[group[-1]])
            ids = torch.tensor([[*rows[at], *[0] * (width - len(rows[at]))] for at in group])
            found = self._model.states({"input_ids": ids})
            states |= {rows[at]: row for at, row in zip(group, found, strict=True)}
        return torch.stack([states[row_of[path]][len(path) - 1] for path in paths])
