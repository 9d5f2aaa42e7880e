"""Measuring a sensor's noise from one picture.

Noise spreads evenly over all directions in the space of 8x8 patches, and texture gathers in a few, which principal
components find (Pyatykh et al., 2013). Blocks are chosen by the strong components and measured by the weak ones, so
choosing the flattest does not bias the result (Ponomarenko et al., 2007). A line through the variances at each level
of brightness gives the model.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from rawlift.sensor.bayer import check_mosaic
from rawlift.sensor.noise import Noise

Floats = NDArray[np.floating[Any]]

_SIDE = 16  # Of a block, which holds four patches.
_BLOCKS = 5000
_LEVELS = 16
_WEAK, _STRONG = 12, 32  # Of a patch's 60 components.
_WAVES = np.cos(np.pi * np.outer(np.arange(4), np.arange(4) + 0.5) / 4)
_WAVES /= np.linalg.norm(_WAVES, axis=1, keepdims=True)
_DCT = np.kron(_WAVES, _WAVES)[1:].T.astype(np.float32)  # Of one site's 4x4 pixels, without their mean.
_USUAL = np.diag(np.tile(1e-3 / np.add.outer(range(4), range(4)).ravel()[1:], 4))  # Texture, failing any evidence.
_RATIOS = np.geomspace(1e-5, 1e3, 97)  # The candidates for read / shot.


def estimate_noise(mosaic: ArrayLike, hint: Noise | None = None) -> Noise:
    """The noise of a Bayer mosaic of any pattern, with black at 0 and white at 1.

    `hint`, such as a DNG's NoiseProfile, settles what the picture leaves open: how noise grows outside the picture's
    range of brightness, and all of it where nothing is flat. Under 16 pixels a side the result is the hint, or zero.

    >>> flat = np.random.default_rng(0).normal(0.5, 0.01, (256, 256))
    >>> shot, read = estimate_noise(flat)
    >>> round((shot * 0.5 + read) ** 0.5, 3)
    0.01
    """
    mosaic = check_mosaic(mosaic)
    if min(mosaic.shape) < _SIDE:
        return hint or Noise(0.0, 0.0)
    means, waves = _blocks(mosaic)
    if not len(means):
        return hint or Noise(0.0, 0.0)

    noise = Noise(1.0, 0.01)
    for known in (False, True, True):
        level, measured, texture = _measure(means, waves, noise)
        points = []
        for members in np.array_split(np.argsort(level), np.clip(level.size // 24, 1, _LEVELS)):
            members = members[np.argsort(texture[members])]
            chosen = members[: max(-(-members.size // 16), np.searchsorted(texture[members], 1.03) if known else 0)]
            ratios = measured[chosen] / (noise.shot * level[chosen] + noise.read)
            chosen = chosen[ratios <= 2.5 * np.median(ratios)]  # A fine regular pattern can pass for flat.
            points.append((level[chosen].mean(), measured[chosen].mean(), chosen.size, texture[chosen].mean()))
        levels, variances, counts, roughness = np.array(points).T
        doubt = 0.03**2 + 0.08 / counts + known * (0.3 * np.log(roughness.clip(1))) ** 2
        noise = _fit(levels, variances + 1e-14, doubt, hint)
    middle = float(np.median(levels))
    if hint and roughness.min() > 1.3 and hint.shot * middle + hint.read < noise.shot * middle + noise.read:
        return hint
    return noise


def _blocks(mosaic: Floats) -> tuple[Floats, Floats]:
    """Blocks from all over the picture: each site's mean (N x 4), and each patch's DCT (N x 4 x 4 sites x 15)."""
    step = 2 * max(_SIDE // 2, int(np.sqrt(mosaic.size / _BLOCKS) / 2))
    windows = sliding_window_view(mosaic, (_SIDE, _SIDE))[::step, ::step]
    blocks = windows.reshape(-1, 2, 4, 2, 2, 4, 2).transpose(0, 1, 4, 3, 6, 2, 5).reshape(-1, 4, 4, 16)
    blocks = blocks.clip(-1e3, 1e3).astype(np.float32, copy=False)

    # Clipping, at white or at a floor, hides noise. A block that is exactly flat at another level has none.
    flat = (blocks == blocks[:, :1, :, :1]).all((1, 2, 3))
    clipped = ((blocks == blocks.max()) | (blocks == blocks.min()) | (blocks == 1)).sum((1, 2, 3)) > 4
    usable = ~flat & ~clipped
    if usable.sum() < 0.02 * (~flat).sum():
        usable = ~flat
    blocks = blocks[usable]
    means = blocks.mean((1, 3))
    return means.clip(0), (blocks - means[:, None, :, None]) @ _DCT


def _measure(means: Floats, waves: Floats, noise: Noise) -> tuple[Floats, Floats, Floats]:
    """For each block: a level, the variance there, and its texture, which is 1 if it holds only `noise`."""
    expected = noise.shot * means + noise.read
    patches = (waves / np.sqrt(expected)[:, None, :, None]).reshape(len(means), 4, -1)
    level, measured, texture = np.empty((3, len(means)))
    # Each half is measured by the other's components, which cannot have fitted its noise.
    odd, even = slice(1, None, 2), slice(0, None, 2)
    for half, rest in (odd, even), (even, odd):
        others = patches[rest]
        others = others / np.sqrt(np.einsum("npi,npi->n", others, others) + 1e-12)[:, None, None]
        others = others.reshape(-1, patches.shape[-1])
        components = np.linalg.eigh(others.T @ others + _USUAL)[1].astype(np.float32)
        power = np.square(patches[half].reshape(-1, len(components)) @ components).reshape(-1, 4, len(components))
        texture[half] = power[..., -_STRONG:].mean((1, 2))
        shares = np.square(components[:, :_WEAK]).reshape(4, -1).sum(1) / _WEAK / expected[half]
        level[half] = (shares * means[half]).sum(1) / shares.sum(1)
        measured[half] = power[..., :_WEAK].mean((1, 2)) / shares.sum(1)
    return level, measured, texture


def _fit(levels: Floats, variances: Floats, doubt: Floats, hint: Noise | None) -> Noise:
    """The line through the variances. `doubt` is each one's squared relative error."""
    logs = np.log(variances / (levels + _RATIOS[:, None]))
    shots = np.median(logs, axis=1, keepdims=True)
    for _ in range(8):  # Texture only ever adds, so a point far above the line loses its say sooner than one below.
        spread = np.where(logs > shots, 2.0, 8.0)
        misses = (logs - shots) ** 2 / doubt / spread
        weights = 1 / (doubt * (1 + misses))
        shots = (weights * logs).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    shots = shots[:, 0]
    # Where the levels span too little to tell: the hint's ratio, or that of usual sensors (Brooks et al., 2019).
    usual = np.log((hint.read + 1e-14) / (hint.shot + 1e-14)) if hint else 1.18 * shots + 1.2
    cost = (spread * np.log1p(misses)).sum(1) + np.log1p((np.log(_RATIOS) - usual) ** 2) * 2
    best = cost.argmin()
    return Noise(float(np.exp(shots[best])), float(np.exp(shots[best]) * _RATIOS[best]))
