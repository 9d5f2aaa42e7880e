"""Pictures of what a network does with a photo."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from rawlift import ops
from rawlift.analysis.protocols import Trial, as_batch, as_bytes
from rawlift.models.cfat import CFAT
from rawlift.models.uddsformer import UDDSFormer

Figure = tuple[str, Image.Image]
_HEAT = 0.55
PATCH = 16


def _image(picture: Tensor) -> Image.Image:
    return Image.fromarray(as_bytes(picture.expand(1, 3, -1, -1)))


def _overlay(picture: Tensor, heat: Tensor) -> Image.Image:
    """In the colour map "jet", from the least value to the greatest."""
    heat = F.interpolate(heat, picture.shape[2:], mode="bilinear")
    heat = (heat - heat.min()) / (heat.max() - heat.min() + 1e-12)
    jet = (1.5 - (4 * heat - torch.tensor([3.0, 2.0, 1.0]).view(3, 1, 1)).abs()).clamp(0, 1)
    return _image(_HEAT * jet + (1 - _HEAT) * picture)


def _arrows(picture: Tensor, moves: list[Tensor]) -> Image.Image:
    """From a grid of queries to where each block samples for them: blue for the first block, red for the last."""
    rows, columns = moves[0].shape[1:]
    zoom, every = max(1024 // max(rows, columns), 4), max(max(rows, columns) // 32, 2)
    canvas = _image(picture).resize((columns * zoom, rows * zoom), Image.Resampling.NEAREST)
    draw = ImageDraw.Draw(canvas)
    for y, x in every * np.argwhere(np.ones((rows // every, columns // every))) + every // 2:
        start = (np.array([x, y]) + 0.5) * zoom
        for number, move in enumerate(moves):
            end, red = start + zoom * move[:, y, x].numpy(), 255 * number // max(len(moves) - 1, 1)
            draw.line([*start.tolist(), *end.tolist()], (red, 60, 255 - red), 2)
        draw.circle(start.tolist(), 2, "white", "black")
    return canvas


@torch.no_grad()
def stage_figures(model: UDDSFormer, trial: Trial) -> Iterator[Figure]:
    """Figure 5. A group's response is the length of each token's attention output, averaged over its blocks."""
    responses, moves = [], []

    def watch(definition: Callable[..., Tensor], *arguments: Any, **options: Any) -> Tensor:
        out = definition(*arguments, **options)
        if "attention" in definition.__name__:
            length = out.norm(dim=1, keepdim=True)
            responses.append(length / (length.mean() + 1e-12))
        elif definition.__name__ == "sample":
            moves.append(arguments[2] * arguments[1][0].tanh())
        return out

    shot, read = torch.tensor(trial.noise).view(2, 1, 1, 1, 1)
    with ops.intercept(watch):
        result = model.decode(model(model.encode(as_batch(trial.given), shot, read)), shot, read)
    truth = trial.shown(trial.target) / 255
    yield "truth", _image(truth)
    yield "input", _image(trial.shown(as_batch(trial.given)) / 255)
    yield "result", _image(trial.shown(F.pixel_shuffle(result, 2) if model.config.gives_mosaic else result) / 255)
    end = 0
    for number, group in enumerate(model.config.groups, 1):
        blocks = slice(end, end := end + group.units.count("a"))
        if responses[blocks]:
            yield f"attention-{number}", _overlay(truth, torch.stack(responses[blocks]).mean(0))
        if moves[blocks]:
            yield f"offsets-{number}", _arrows(truth, moves[blocks])


def _blurred(x: Tensor, sigma: float) -> Tensor:
    taps = (-0.5 * (torch.arange(-4, 5) / max(sigma, 1e-3)) ** 2).softmax(0)
    return F.conv2d(F.pad(x, (4,) * 4, mode="reflect"), (taps[:, None] * taps).expand(3, 1, 9, 9), groups=3)


def attribution(model: Callable[[Tensor], Tensor], x: Tensor, top: int, left: int, steps: int = 20) -> Tensor:
    """A local attribution map (Gu and Dong, 2021): how much each input pixel adds to the edges in an output patch.

    The gradient is integrated along the path from a blurred input to the sharp one.
    """
    total = torch.zeros_like(x)
    for step in range(steps):
        before, middle, after = (_blurred(x, 1.2 * (1 - (step + part) / steps)) for part in (0, 0.5, 1))
        patch = model(middle.requires_grad_())[..., top : top + PATCH, left : left + PATCH]
        edges = (patch.diff(dim=2)[..., :-1] ** 2 + patch.diff(dim=3)[:, :, :-1] ** 2 + 1e-12).sqrt().sum()
        total += torch.autograd.grad(edges, middle)[0] * (after - before)
    return total.sum(1, keepdim=True).abs()


def diffusion_index(heat: Tensor) -> float:
    """100 * (1 - the Gini coefficient): near 0 if one pixel counts, and 100 if all count alike."""
    values = heat.flatten().double().sort().values
    ranks = torch.arange(1 - len(values), len(values), 2)
    return float(100 * (1 - (ranks * values).sum() / (len(values) * values.sum() + 1e-300)))


def attribution_figures(model: CFAT, trial: Trial) -> tuple[list[Figure], float]:
    """Figure 9 for the patch in the middle, and its diffusion index."""
    x, (top, left) = as_batch(trial.given), ((side - PATCH) // 2 for side in trial.target.shape[2:])
    heat = attribution(model, x, top, left)
    with torch.no_grad():
        result = _image(model(x))
    figures = [("truth", _image(trial.target)), ("attribution", _overlay(trial.target, heat**0.25))]
    for _, figure in figures:
        ImageDraw.Draw(figure).rectangle((left - 1, top - 1, left + PATCH, top + PATCH), outline="white")
    return [*figures, ("input", _image(x)), ("result", result)], diffusion_index(heat)
