"""From a clean photo to a noisy mosaic, on (batch, channel, row, column) tensors.

The steps follow Qian et al., "Rethinking learning-based demosaicing, denoising, and super-resolution pipeline",
2022, and the camera model is that of Brooks et al., "Unprocessing images for learned raw denoising", 2019.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rawlift.sensor.colour import SRGB_TO_XYZ

_XYZ_TO_CAMERAS = [
    [[1.0234, -0.2969, -0.2266], [-0.5625, 1.6328, -0.0469], [-0.0703, 0.2188, 0.6406]],
    [[0.4913, -0.0541, -0.0202], [-0.6130, 1.3513, 0.2906], [-0.1564, 0.2151, 0.7183]],
    [[0.8380, -0.2630, -0.0639], [-0.2887, 1.0725, 0.2496], [-0.0627, 0.1427, 0.5438]],
    [[0.6596, -0.2079, -0.0562], [-0.4782, 1.3016, 0.1933], [-0.0970, 0.1581, 0.5181]],
]


class Camera(NamedTuple):
    matrix: Tensor
    """(batch, 3, 3), from linear sRGB to the white-balanced camera."""
    gains: Tensor
    """(batch, 3, 1, 1), the white balance."""
    exposure: Tensor
    """(batch, 1, 1, 1), the sensor's level for a white of 1."""

    @classmethod
    def mixed(cls, weights: Tensor, gains: Tensor, exposure: Tensor) -> "Camera":
        """Blend four real cameras by (batch, 4) weights."""
        return cls.of((weights[:, :, None, None] * weights.new_tensor(_XYZ_TO_CAMERAS)).sum(1), gains, exposure)

    @classmethod
    def of(cls, from_xyz: Tensor, gains: Tensor, exposure: Tensor) -> "Camera":
        matrix = from_xyz.view(-1, 3, 3) @ from_xyz.new_tensor(SRGB_TO_XYZ)
        return cls(matrix / matrix.sum(2, keepdim=True), gains.view(-1, 3, 1, 1), exposure.view(-1, 1, 1, 1))

    @classmethod
    def drawn(cls, count: int, generator: torch.Generator) -> "Camera":
        """The random cameras of the Gaussian-Poisson track."""
        draws = torch.empty(7, count, device=generator.device)
        weights, exposure = (
            draws[:4].uniform_(1e-8, 1e8, generator=generator),
            draws[4].normal_(0.8, 0.1, generator=generator),
        )
        red, blue = draws[5].uniform_(1.9, 2.4, generator=generator), draws[6].uniform_(1.5, 1.9, generator=generator)
        return cls.mixed(weights.T, torch.stack([red, torch.ones_like(red), blue], 1), exposure)

    @classmethod
    def reference(cls) -> "Camera":
        """The camera of the camera protocol."""
        return cls.mixed(torch.ones(1, 4), torch.tensor([2.0, 1.0, 1.7]), torch.tensor(0.8))


def _transform(matrix: Tensor, image: Tensor) -> Tensor:
    return (matrix @ image.flatten(2)).view_as(image)


def unprocess(srgb: Tensor, camera: Camera) -> Tensor:
    """Undo the tone curve, gamma, colour matrix and white balance. Blown highlights stay blown.

    >>> unprocess(torch.tensor([0.2, 0.5, 0.8]).view(1, 3, 1, 1), Camera.reference()).flatten()
    tensor([0.0559, 0.1973, 0.1934])
    """
    x = 0.5 - torch.sin(torch.asin(1 - 2 * srgb.clamp(0, 1)) / 3)
    x = _transform(camera.matrix, x.clamp_(min=1e-8).log_().mul_(2.2).exp_())
    gain, blown = camera.exposure / camera.gains, ((x.mean(1, keepdim=True) - 0.9).clamp_(min=0) / 0.1) ** 2
    return x.mul_(gain + blown * (1 - gain).clamp(min=0)).clamp_(0, 1)


def render(linear: Tensor, camera: Camera) -> Tensor:
    """White balance, colour matrix and gamma. Without the exposure and tone curve, it does not undo `unprocess`.

    >>> render(torch.tensor([0.05591, 0.19726, 0.19343]).view(1, 3, 1, 1), Camera.reference()).flatten()
    tensor([0.2594, 0.4518, 0.6441])
    """
    return _transform(camera.matrix.inverse(), (linear * camera.gains).clamp(0, 1)).clamp(1e-8, 1) ** (1 / 2.2)


def resize(image: Tensor, up: int = 1, down: int = 1, axes: tuple[int, ...] = (2, 3)) -> Tensor:
    """MATLAB's bicubic resizing by up / down, antialiased. The sides must be multiples of `down`."""
    size, inner = list(image.shape), [slice(None)] * 4
    for axis in axes:
        places = torch.arange(-2 * down, size[axis] + 2 * down, device=image.device) % (2 * size[axis])
        image = image.index_select(axis, places.minimum(2 * size[axis] - 1 - places))
        size[axis], inner[axis] = len(places) * up // down, slice(2 * up, -2 * up)
    return F.interpolate(image, size[2:], mode="bicubic", antialias=True)[*inner]


def downscale_8_bit(image: Tensor, scale: int) -> Tensor:
    """As MATLAB reduces an 8-bit file: it rounds and clips after the columns, and again after the rows."""
    for axis in (2, 3):
        image = (255 * resize(image, down=scale, axes=(axis,)).clamp(0, 1) + 0.5).floor() / 255
    return image


def downscale(image: Tensor, scale: int) -> Tensor:
    """Clamped to [0, 1]."""
    return image if scale == 1 else resize(image, down=scale).clamp(0, 1)


def mosaic(image: Tensor) -> Tensor:
    """The one channel that an RGGB sensor sees.

    >>> mosaic(torch.arange(3.0).view(1, 3, 1, 1).expand(1, 3, 2, 2))[0, 0].tolist()
    [[0.0, 1.0], [1.0, 2.0]]
    """
    seen = image[:, 1:2].clone()
    seen[:, 0, ::2, ::2], seen[:, 0, 1::2, 1::2] = image[:, 0, ::2, ::2], image[:, 2, 1::2, 1::2]
    return seen


def add_noise(clean: Tensor, shot: Tensor | float, read: Tensor | float, generator: torch.Generator) -> Tensor:
    """Gaussian noise of variance shot * clean + read, unclipped."""
    draw = torch.randn(clean.shape, generator=generator, device=clean.device)
    return clean + (shot * clean.clamp(min=0) + read).sqrt() * draw


def draw_noise(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The shot and read levels of the Gaussian-Poisson track (Eq. 17), each (count, 1, 1, 1)."""
    shot, scatter = torch.empty(2, count, 1, 1, 1, device=generator.device)
    shot.uniform_(math.log(1e-4), math.log(0.012), generator=generator)
    return shot.exp(), (2.18 * shot + 1.2 + scatter.normal_(0, 0.26, generator=generator)).exp()
