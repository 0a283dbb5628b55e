"""The training loop that all parts share."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from demo_recipe.muon import Muon

WARM_UP_STEPS = 40
MINUTES_PER_SAVE = 0.5

Losses = dict[str, torch.Tensor]  # "loss" is minimised; the others are only reported


def make_optimisers(model: nn.Module, weight_decay: float, adam_only: tuple[str, ...]) -> list[torch.optim.Optimizer]:
    """Muon for matrices; AdamW for the rest and for names that hold a word of `adam_only`."""
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            is_matrix = weight.ndim > 1 and min(weight.flatten(1).shape) > 4
            (matrices if is_matrix and not any(word in name for word in adam_only) else others).append(weight)
    return [Muon(matrices, weight_decay), torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)]


def train(
    file: Path,
    model: nn.Module,
    losses: Callable[[int], Losses],
    minutes: float,
    rate: float,
    weight_decay: float = 0.02,
    adam_only: tuple[str, ...] = (),
) -> None:
    """Minimise `losses(step)["loss"]` for `minutes` of CPU time, continuing from `file` if it exists.

    The rate warms up, holds, then falls linearly over the last 60 % of the time.
    """
    optimisers = make_optimisers(model, weight_decay, adam_only)
    step, spent = 0, 0.0
    if file.exists():
        saved = torch.load(file)
        model.load_state_dict(saved["model"])
        step, spent = saved["step"], saved["minutes"]
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
    torch.manual_seed(step)
    torch.set_flush_denormal(True)  # denormal numbers slow a CPU down
    first, start, elapsed, reported = step, time.process_time(), 0.0, 0.0
    log: dict[str, list[float]] = defaultdict(list)
    while elapsed < minutes:
        values = losses(step)
        model.zero_grad()
        values["loss"].backward()
        if nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True).isfinite():
            share = min((step - first + 1) / WARM_UP_STEPS, 1, (1.01 - elapsed / minutes) / 0.6)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * share
                optimiser.step()
        for name, value in values.items():
            log[name].append(value.item())
        step, elapsed = step + 1, (time.process_time() - start) / 60
        if elapsed >= min(reported + MINUTES_PER_SAVE, minutes):
            means = " ".join(f"{name} {sum(seen) / len(seen):.4f}" for name, seen in log.items())
            print(f"{file.stem}: {spent + elapsed:.2f} min, step {step}: {means}", flush=True)
            states = [optimiser.state_dict() for optimiser in optimisers]
            partial = file.with_suffix(".tmp")  # an interrupted save leaves the last state whole
            torch.save(
                {"model": model.state_dict(), "optimisers": states, "step": step, "minutes": spent + elapsed}, partial
            )
            partial.replace(file)
            reported, log = elapsed, defaultdict(list)


def restore(model: nn.Module, file: Path) -> None:
    model.load_state_dict(torch.load(file)["model"])
