"""The optimiser for weight matrices."""

from collections import defaultdict
from typing import Any

import torch


def orthogonalised(x: torch.Tensor) -> torch.Tensor:
    """Four Newton-Schulz steps on a batch of wide matrices, carried out on their small Gram matrices."""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = x @ x.mT
    bound = gram.norm(dim=(1, 2), keepdim=True) + 1e-12
    gram = gram / bound
    product = factor = _newton_schulz_factor(gram)
    for _ in range(3):
        gram = factor @ gram @ factor
        factor = _newton_schulz_factor(gram)
        product = factor @ product
    return product / bound.sqrt() @ x


def _newton_schulz_factor(gram: torch.Tensor) -> torch.Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal(dim1=1, dim2=2).add_(3.4445)
    return factor


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised in fp32 and scaled to the size of an Adam step."""

    def __init__(self, parameters: list[torch.Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)  # matrices of one shape are orthogonalised as a batch
        for weight in group["params"]:
            if weight.grad is not None:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.07)
                update = weight.grad.lerp(momentum, 0.93).flatten(1)
                by_shape[update.shape].append((weight, update))
        for (rows, columns), members in by_shape.items():
            x = orthogonalised(torch.stack([update.T if rows > columns else update for _, update in members]))
            for (weight, _), update in zip(members, x.mT if rows > columns else x, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(rows, columns) ** 0.5)
