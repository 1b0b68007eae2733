"""Output rows that give each new token its share of the text, fitted without training."""

import torch
from torch import Tensor

from tokmend.model.growth import Growth
from tokmend.model.network import Network


def fit_output_rows(
    network: Network, growth: Growth, target: Tensor, english: Tensor, total: int
) -> None:
    weight, ids = network.head.weight, growth.ids
    states = torch.cat([target, english]).float()
    old = torch.ones(network.rows, dtype=torch.bool)
    old[ids] = False
    rest = torch.cat([(part @ weight[old].float().T).logsumexp(1) for part in states.split(256)])
    counts = torch.tensor([token.count + 0.5 for token in growth.tokens], device=states.device)
    is_target = torch.arange(len(states), device=states.device) < len(target)
    gate = rest + torch.where(is_target, 1.0, -8.0)
    gram = states.T @ states
    gram += 1e-3 * gram.diagonal().mean() * torch.eye(len(gram), device=gram.device)
    one, lift = torch.linalg.solve(gram, states.T @ torch.stack([torch.ones_like(gate), gate], 1)).T
    weight[ids] = (lift + (counts / counts.sum()).log()[:, None] * one).to(weight.dtype)
