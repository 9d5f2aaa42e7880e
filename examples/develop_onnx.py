"""Develop an RGGB mosaic with NumPy and onnxruntime alone, by a graph from `rawlift export fast -o net.onnx`.

python develop_onnx.py net.onnx mosaic.npy SHOT READ picture.npy
"""

import sys

import numpy as np
import onnxruntime


def develop(path: str, mosaic: np.ndarray, shot: float, read: float) -> np.ndarray:
    """From H x W floats, black 0 and white 1, with noise of variance shot * x + read, to RGB in the same units."""
    network = onnxruntime.InferenceSession(path)
    metadata = network.get_modelmeta().custom_metadata_map
    scale, multiple, (height, width) = int(metadata["scale"]), int(metadata["tile_alignment"]), mosaic.shape
    mosaic = np.pad(mosaic, ((0, -height % multiple), (0, -width % multiple)), "reflect")
    x = np.stack([mosaic[0::2, 0::2], mosaic[0::2, 1::2], mosaic[1::2, 0::2], mosaic[1::2, 1::2]])

    # Even out the noise, as metadata["input"] says.
    dark = np.sqrt(max(read + 0.375 * shot**2, 1e-16))
    bright = np.sqrt(dark**2 + shot)
    sigma, bend = (bright + dark) / 2, (bright - dark) / (bright + dark)
    slope = 1 - bend
    u = x + sigma**2 * bend * np.clip(1.2 * x / (sigma * slope) + 0.15, 0, 1)
    z = 2 * u / (slope + np.sqrt(slope**2 + 4 * bend * np.maximum(u, 0)))
    planes = np.stack([*z, np.full_like(z[0], sigma), np.full_like(z[0], bend)])

    y = network.run(None, {"input": planes[None].astype(np.float32)})[0][0, :, : scale * height, : scale * width]
    return (y * (slope + bend * np.maximum(y, 0))).transpose(1, 2, 0)


if __name__ == "__main__":
    graph, source, shot, read, target = sys.argv[1:]
    np.save(target, develop(graph, np.load(source), float(shot), float(read)))
