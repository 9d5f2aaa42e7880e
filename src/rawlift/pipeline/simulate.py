"""A noisy Bayer frame from an ordinary photo, by the degradation that trains and scores the networks."""

from pathlib import Path

import numpy as np
import torch

from rawlift.errors import InputError
from rawlift.files.frame import Frame
from rawlift.files.libraw import MIN_SIDE
from rawlift.files.metadata import Metadata
from rawlift.files.pictures import read_photo
from rawlift.files.tiff import ASCII, Code, Directory, Tag
from rawlift.sensor.colour import camera_matrix
from rawlift.sensor.degradation import Camera, add_noise, mosaic, unprocess
from rawlift.sensor.noise import Noise

_BLACK, _WHITE = 1024, 16383
_ROWS = 256


def simulate_frame(path: Path, noise: Noise, seed: int) -> Frame:
    """A 14-bit RGGB frame of the reference camera. An odd last row or column is cut off."""
    photo = read_photo(path)
    photo = photo[: photo.shape[0] // 2 * 2, : photo.shape[1] // 2 * 2]
    if min(photo.shape[:2]) < MIN_SIDE:
        raise InputError(f"{path}: is under {MIN_SIDE} pixels a side, too small for a DNG")
    camera, generator, bands = Camera.reference(), torch.Generator().manual_seed(seed), []
    for top in range(0, len(photo), _ROWS):
        srgb = torch.from_numpy(photo[top : top + _ROWS] / np.float32(np.iinfo(photo.dtype).max)).permute(2, 0, 1)
        noisy = add_noise(mosaic(unprocess(srgb[None], camera)), noise.shot, noise.read, generator)[0, 0].numpy()
        bands.append(np.rint(_BLACK + noisy * (_WHITE - _BLACK)).clip(0, _WHITE).astype(np.uint16))
    red, green, blue = camera.gains.flatten().tolist()
    names: dict[int, Tag] = {Code.Make: Tag.of(ASCII, "rawlift"), Code.Model: Tag.of(ASCII, "simulated camera")}
    return Frame(
        np.concatenate(bands),
        "RGGB",
        black=(_BLACK,) * 4,
        white=_WHITE,
        gains=(red, green, blue),
        matrix=camera_matrix(np.linalg.inv(camera.matrix.reshape(3, 3).double().numpy()), (red, green, blue)),
        exposure=-0.75,  # Real cameras leave more room for highlights, and converters expect it.
        noise_hint=noise,
        metadata=Metadata(Directory(names)),
    )
