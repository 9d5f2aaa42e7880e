"""SOAP, Muon and AdamW on one flat buffer, in which weights of one shape are stacked and updated together."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rawlift.training.recipe import Schedule

_MOMENTUM, _VARIANCE, _COVARIANCE, _REFRESH = 0.95, 0.99, 0.99, 20


def orthogonalise(x: Tensor) -> Tensor:
    """Bring the singular values of a stack of matrices near 1 (Jordan et al., "Muon", 2024)."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _rotate(x: Tensor, bases: Sequence[Tensor], covariances: Sequence[Tensor] = ()) -> Tensor:
    """Express each axis of a stack in its basis, and track the axes' covariances on the way."""
    for basis, covariance in itertools.zip_longest(bases, covariances):
        x = x.reshape(*basis.shape[:2], -1)
        if covariance is not None:
            covariance.baddbmm_(x, x.mT, beta=_COVARIANCE, alpha=1 - _COVARIANCE)
        x = x.mT @ basis
    return x.flatten()


class Optimiser:
    """Takes over the storage of the model's parameters. `state` is all that a checkpoint needs."""

    def __init__(self, model: nn.Module, schedule: Schedule) -> None:
        def axes(named: tuple[str, Tensor]) -> tuple[int, ...]:
            """The sides of a weight that is treated as a matrix or tensor, and none for one that plain Adam moves."""
            name, weight = named
            outer = schedule.method == "muon" and name.startswith(("stem.", "head."))
            if schedule.method == "adamw" or outer or weight.ndim != 4 or min(weight.shape[:2]) < 3:
                return ()
            return tuple(side for side in (*weight.shape[:2], math.prod(weight.shape[2:])) if side > 1)

        named = sorted(model.named_parameters(), key=axes)
        self.schedule, self.names, self.parameters = schedule, [name for name, _ in named], [p for _, p in named]
        values = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(values, self.parameters)
        self.decays = torch.cat([values.new_full((p.numel(),), p.ndim == 4) for p in self.parameters])
        self.state = {"values": values, "average": values.clone(), "usual_norm": values.new_zeros(())}
        self.state |= {name: torch.zeros_like(values) for name in ("momentum", "variance")}
        self.stacks: list[tuple[slice, tuple[int, ...], list[Tensor], list[Tensor]]] = []
        end = 0
        for sides, members in itertools.groupby(named, axes):
            sizes = [p.numel() for _, p in members]
            span, end = slice(end, end + sum(sizes)), end + sum(sizes)
            if sides:
                bases = [
                    torch.eye(side).to(values).repeat(len(sizes), 1, 1) for side in sides if schedule.method == "soap"
                ]
                covariances = [torch.zeros_like(basis) for basis in bases]
                self.state |= {f"stack.{len(self.stacks)}.{i}": t for i, t in enumerate(bases + covariances)}
                self.stacks.append((span, (len(sizes), *sides), bases, covariances))

    def averaged(self) -> dict[str, Tensor]:
        parts = self.state["average"].split([p.numel() for p in self.parameters])
        return {name: part.view_as(p) for name, part, p in zip(self.names, parts, self.parameters, strict=True)}

    def step(self, loss: Tensor, count: int, share: float) -> None:
        """Make update number `count`, from 1, with `share` of the budget spent."""
        schedule, state = self.schedule, self.state
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, self.parameters)])
        norm, usual = gradient.norm(), state["usual_norm"]
        kept = norm if count <= 20 else norm.clamp(max=2 * usual)  # One odd batch must not undo the run.
        usual.lerp_(kept, max(1 / count, 0.02))
        update = self._direction(gradient.mul_(kept / (norm + 1e-20)), count)
        rate = schedule.rate * min(count / (schedule.warmup + 1), 1) * (1 - share)
        state["values"].sub_(update.addcmul_(state["values"], self.decays, value=schedule.weight_decay), alpha=rate)
        state["average"].lerp_(state["values"], max(1 - schedule.average, 10 / (count + 9)))

    def _direction(self, gradient: Tensor, count: int) -> Tensor:
        """Adam's step. SOAP (Vyas et al., 2024) takes it in the eigenbases of the gradient's covariances."""
        momentum, variance, method = self.state["momentum"], self.state["variance"], self.schedule.method
        for span, _, bases, covariances in self.stacks if method == "soap" else ():
            if count % _REFRESH == 0 or count < _REFRESH:
                self._refresh(span, bases, covariances)
            gradient[span] = _rotate(gradient[span], bases, covariances)
        momentum.lerp_(gradient, 1 - _MOMENTUM)
        variance.lerp_(gradient * gradient, 1 - _VARIANCE)
        update = (momentum / variance.sqrt().add_(1e-12)).mul_(math.sqrt(1 - _VARIANCE**count) / (1 - _MOMENTUM**count))
        for span, shape, bases, _ in self.stacks:
            if method == "soap":
                update[span] = _rotate(update[span], [basis.mT for basis in bases])
            else:
                ahead = gradient[span].lerp(momentum[span], _MOMENTUM).view(*shape[:2], -1)
                update[span] = orthogonalise(ahead).flatten() * (0.2 * math.sqrt(max(ahead.shape[1:])))
        return update

    def _refresh(self, span: slice, bases: list[Tensor], covariances: list[Tensor]) -> None:
        """One power iteration, with the momentum and the variance carried into the new bases."""
        turns = []
        for basis, covariance in zip(bases, covariances, strict=True):
            floor = 1e-6 * covariance.amax((1, 2), keepdim=True) + 1e-30
            fresh = torch.linalg.qr(torch.baddbmm(floor * basis, covariance, basis)).Q
            turns.append(basis.mT @ fresh)
            basis.copy_(fresh)
        momentum, variance = self.state["momentum"], self.state["variance"]
        momentum[span] = _rotate(momentum[span], turns)
        variance[span] = _rotate(variance[span], [turn**2 for turn in turns])
