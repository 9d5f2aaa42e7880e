"""From a camera's linear RGB to sRGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlift.sensor.bayer import planes

Gains = tuple[float, float, float]

SRGB_TO_XYZ = np.array(
    [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.0721750], [0.0193339, 0.1191920, 0.9503041]]
)


def camera_to_srgb(xyz_to_camera: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix from white-balanced camera RGB to linear sRGB, which keeps grey grey.

    >>> np.allclose(camera_to_srgb(camera_matrix(np.eye(3), (2, 1, 1.5))), np.eye(3))
    True
    """
    forward = xyz_to_camera @ SRGB_TO_XYZ
    return np.linalg.inv(forward / forward.sum(1, keepdims=True))


def camera_matrix(to_srgb: NDArray[np.float64], gains: Gains) -> NDArray[np.float64]:
    """The XYZ to camera matrix of a camera that these gains and this colour correction take to sRGB."""
    return np.linalg.inv(SRGB_TO_XYZ @ to_srgb @ np.diag(gains))


def is_usable(xyz_to_camera: NDArray[np.float64]) -> bool:
    """Whether a matrix can be inverted, and white gives a signal in every channel."""
    if not np.isfinite(xyz_to_camera).all():
        return False
    return bool(np.linalg.cond(xyz_to_camera) < 1e3 and (xyz_to_camera @ SRGB_TO_XYZ).sum(1).min() > 0)


def estimate_gains(mosaic: NDArray[np.float32], pattern: str) -> Gains:
    """White balance by shades of grey (Finlayson and Trezzi, 2004), over unclipped 8x8 blocks."""
    side = min(4, min(mosaic.shape) // 2)
    height, width = (length // (2 * side) for length in mosaic.shape)
    blocks = np.stack([p[: height * side, : width * side].reshape(height, side, width, side) for p in planes(mosaic)])
    means = blocks.mean((2, 4))[:, blocks.max((0, 2, 4)) < 0.98].clip(0).astype(np.float64)
    norms = (means**3).sum(1) ** (1 / 3)
    red, green, blue = (norms[[letter == colour for letter in pattern]].mean() for colour in "RGB")
    if min(red, green, blue) <= 0:
        return 1.0, 1.0, 1.0
    return float(np.clip(green / red, 0.2, 8)), 1.0, float(np.clip(green / blue, 0.2, 8))


def tone_curve(linear: NDArray[np.float64], exposure: float = 0.0) -> NDArray[np.float64]:
    """Linear light in [0, 1] to sRGB values: a lift that leaves white in place, sRGB's gamma, then some contrast.

    >>> tone_curve(np.array([0, 0.18, 1])).round(2).tolist()
    [0.0, 0.62, 1.0]
    """
    gain = 2.1 * 2**exposure
    x = gain * linear / (1 + (gain - 1) * linear)
    x = np.where(x < 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)
    return 0.6 * x + 0.4 * x * x * (3 - 2 * x)


def quantise(linear: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Round floats to 16 bits, clipping them to [0, 1]."""
    scaled = linear * np.float32(65535)
    scaled += 0.5
    return scaled.clip(0, 65535, out=scaled).astype(np.uint16)


class Renderer:
    """White balance, colour matrix and tone curve, for pixels of the given integer type."""

    def __init__(self, gains: Gains, xyz_to_camera: NDArray[np.float64], exposure: float, dtype: type) -> None:
        self._gains = (np.array(gains) / min(gains)).astype(np.float32)[:, None, None]
        self._matrix = camera_to_srgb(xyz_to_camera).astype(np.float32)
        curve = tone_curve(np.linspace(0, 1, 65536), exposure) * np.iinfo(dtype).max
        self._curve: NDArray[Any] = np.rint(curve).astype(dtype)

    def __call__(self, linear: NDArray[np.float32]) -> NDArray[Any]:
        """3 x H x W camera RGB to 3 x H x W sRGB. Clipping after white balance keeps blown highlights neutral."""
        balanced = linear * self._gains
        balanced.clip(-1, 1, out=balanced)
        return self._curve.take(quantise(np.einsum("ij,jhw->ihw", self._matrix, balanced)))
