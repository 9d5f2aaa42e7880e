"""Muon and AdamW on one flat buffer, in which weights of one shape are stacked and updated together."""

import itertools
import math
import re

import torch
from torch import Tensor, nn

from rawlift.training.recipe import Schedule


def orthogonalise(x: Tensor) -> Tensor:
    """Bring the singular values of a stack of matrices near 1 (Jordan et al., "Muon", 2024)."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    """Takes over the storage of the model's parameters. `state` is all that a checkpoint needs."""

    def __init__(self, model: nn.Module, schedule: Schedule) -> None:
        def sides(named: tuple[str, Tensor]) -> tuple[int, ...]:
            """The rows and columns of a hidden matrix or convolution, and nothing for a weight that Adam moves."""
            name, weight = named
            hidden = weight.ndim == 4 and min(weight.shape[:2]) > 2 and not re.search(r"\b(stem|head)\.", name)
            return (len(weight), weight[0].numel()) if hidden and schedule.method == "muon" else ()

        named = sorted(model.named_parameters(), key=sides)
        self.schedule, self.names, self.parameters = schedule, [name for name, _ in named], [p for _, p in named]
        values = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(values, self.parameters)
        self.decays = torch.cat([values.new_full((p.numel(),), p.ndim == 4) for p in self.parameters])
        self.state = {"values": values, "average": values.clone(), "usual_norm": values.new_zeros(())}
        self.state |= {name: torch.zeros_like(values) for name in ("momentum", "variance")}
        self.copies: dict[Tensor, Tensor] = {}
        self.stacks, end = [], 0
        for shape, members in itertools.groupby(named, sides):
            start, end = end, end + sum(p.numel() for _, p in members)
            if shape:
                self.stacks.append((slice(start, end), shape))

    def align(self) -> None:
        """Give a copy to each parameter that starts off a 16-byte boundary, where compiled CUDA kernels would fault.

        From now on, only `step` may change the values.
        """
        for parameter in self.parameters:
            if parameter.data_ptr() % 16:
                self.copies[parameter], parameter.data = parameter.data, parameter.data.clone()

    def unflatten(self, name: str) -> dict[str, Tensor]:
        """One of the state's vectors, by the parameters' names."""
        parts = self.state[name].split([p.numel() for p in self.parameters])
        return {name: part.view_as(p) for name, part, p in zip(self.names, parts, self.parameters, strict=True)}

    def gradient(self, loss: Tensor) -> Tensor:
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, self.parameters, materialize_grads=True)])

    def factors(self, count: int, share: float) -> Tensor:
        """What changes from one update to the next, for number `count`, from 1, with `share` of the budget spent."""
        schedule, (first, second) = self.schedule, self.schedule.betas
        limit = (schedule.clip or math.inf) if schedule.clip is not None or count <= 20 else 0
        paces = max(1 / count, 0.02), max(1 - schedule.average, 10 / (count + 9))
        return torch.tensor([schedule.rate_at(count, share), limit, *paces, 1 - first**count, 1 - second**count])

    def step(self, gradient: Tensor, factors: Tensor) -> None:
        schedule, state = self.schedule, self.state
        rate, limit, norm_pace, average_pace, *corrections = factors.to(gradient.device)
        norm, usual = gradient.norm(), state["usual_norm"]
        kept = norm.minimum(torch.where(limit > 0, limit, 2 * usual))  # One odd batch must not undo the run.
        usual.lerp_(kept, norm_pace)
        update = self._direction(gradient.mul_(kept / (norm + 1e-20)), *corrections)
        state["values"].sub_(update.addcmul_(state["values"], self.decays, value=schedule.weight_decay).mul_(rate))
        state["average"].lerp_(state["values"], average_pace)
        if self.copies:
            torch._foreach_copy_([parameter.data for parameter in self.copies], list(self.copies.values()))

    def _direction(self, gradient: Tensor, momentum_seen: Tensor, variance_seen: Tensor) -> Tensor:
        momentum, variance, (first, second) = self.state["momentum"], self.state["variance"], self.schedule.betas
        momentum.lerp_(gradient, 1 - first)
        variance.lerp_(gradient * gradient, 1 - second)
        update = (momentum / (variance / variance_seen).sqrt_().add_(self.schedule.epsilon)).div_(momentum_seen)
        for span, shape in self.stacks:  # Scaled to the usual size of Adam's step, so that one rate serves both.
            ahead = gradient[span].lerp(momentum[span], first).view(-1, *shape)
            update[span] = orthogonalise(ahead).flatten() * (0.2 * math.sqrt(max(shape)))
        return update
