"""Small RAW files for tests. They are written with tifffile and struct, so that they share no code with rawlift."""

import struct

import numpy as np
import rawpy
import tifffile

BLACK, WHITE = 512, 16383
GAINS = np.array([2.0, 1.0, 1.6])
XYZ_TO_CAMERA = np.array([0.6461, -0.1164, -0.0857, -0.3825, 1.1597, 0.2534, -0.0416, 0.1540, 0.6039])
_TYPES = {
    "Make": (271, "s"),
    "Model": (272, "s"),
    "Orientation": (274, "H"),
    "XMP": (700, "B"),
    "CFARepeatPatternDim": (33421, "H"),
    "CFAPattern": (33422, "B"),
    "DNGVersion": (50706, "B"),
    "UniqueCameraModel": (50708, "s"),
    "LinearizationTable": (50712, "H"),
    "BlackLevelRepeatDim": (50713, "H"),
    "BlackLevel": (50714, "I"),
    "BlackLevelDeltaV": (50716, "2i"),
    "WhiteLevel": (50717, "I"),
    "DefaultCropOrigin": (50719, "I"),
    "DefaultCropSize": (50720, "I"),
    "ColorMatrix1": (50721, "2i"),
    "ColorMatrix2": (50722, "2i"),
    "AsShotNeutral": (50728, "2I"),
    "BaselineExposure": (50730, "2i"),
    "CalibrationIlluminant1": (50778, "H"),
    "CalibrationIlluminant2": (50779, "H"),
    "ActiveArea": (50829, "I"),
    "ProfileName": (50936, "s"),
    "OpcodeList2": (51009, 7),
    "OpcodeList3": (51022, 7),
    "NoiseProfile": (51041, "d"),
}


def mosaic_of(rgb, pattern="RGGB"):
    mosaic = np.empty(rgb.shape[:2])
    for site, letter in enumerate(pattern):
        mosaic[site // 2 :: 2, site % 2 :: 2] = rgb[site // 2 :: 2, site % 2 :: 2, "RGB".index(letter)]
    return mosaic


def noisy(clean, shot=1e-4, read=1e-7, seed=0):
    return clean + np.sqrt(shot * clean.clip(0) + read) * np.random.default_rng(seed).standard_normal(clean.shape)


def counts_of(mosaic, black=BLACK, white=WHITE):
    return np.rint(black + mosaic * (white - np.max(black))).clip(0, white).astype(np.uint16)


def grey(levels):
    """What the test camera sees of a grey scene."""
    return np.asarray(levels)[..., None] / GAINS


def patches(side=32):
    """Six colours, 2 x 3, as H x W x 3 camera RGB."""
    colours = np.array([[[0.3, 0.1, 0.05], [0.05, 0.4, 0.1], [0.04, 0.1, 0.3]], [[0.1, 0.2, 0.12]] * 2 + [[0.02] * 3]])
    return colours.repeat(side, 0).repeat(side, 1)


def write_dng(path, counts, pattern="RGGB", photometric=32803, options=None, **tags):
    tags = {
        "Make": "Test",
        "Model": "Test camera",
        "UniqueCameraModel": "Test camera",
        "DNGVersion": [1, 4, 0, 0],
        "CFARepeatPatternDim": [2, 2],
        "CFAPattern": ["RGB".index(letter) for letter in pattern],
        "BlackLevel": BLACK,
        "WhiteLevel": WHITE,
        "ColorMatrix1": XYZ_TO_CAMERA,
        "CalibrationIlluminant1": 21,
        "AsShotNeutral": 1 / GAINS,
    } | tags
    extra = []
    for name, value in tags.items():
        code, kind = _TYPES[name]
        if isinstance(value, str | bytes):
            extra.append((code, kind, len(value), value))
        elif value is not None:
            values = np.ravel(value).tolist()
            count = len(values)
            if kind in ("2i", "2I"):
                values = [part for number in values for part in (round(number * 10000), 10000)]
            extra.append((code, kind, count, values))
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"subfiletype": 0, "metadata": None} | (options or {})
    tifffile.imwrite(path, counts, photometric=photometric, extratags=extra, **options)
    return path


def write_scene(path, rgb=None, pattern="RGGB", **tags):
    """A DNG of a scene, with a little noise."""
    return write_dng(path, counts_of(noisy(mosaic_of(patches() if rgb is None else rgb, pattern))), pattern, **tags)


def retag(path, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value)
    return path


def opcode_list(*opcodes):
    packed = (struct.pack(">4I", code, 0x01030000, 1, len(data)) + data for code, data in opcodes)
    return struct.pack(">I", len(opcodes)) + b"".join(packed)


def gain_map(gains, area, pitch):
    rows, columns, planes = np.atleast_3d(gains).shape
    head = struct.pack(">10I", *area, 0, planes, pitch, pitch, rows, columns)
    return 9, head + struct.pack(">4dI", 1 / (rows - 1), 1 / (columns - 1), 0, 0, planes) + gains.astype(
        ">f4"
    ).tobytes()


def warp():
    return 1, struct.pack(">I8d", 1, 1.0, 0.02, 0, 0, 0, 0, 0.5, 0.5)


def stored(path):
    """A linear DNG's pixels as LibRaw reads them, from 0 to 1."""
    with rawpy.imread(str(path)) as raw:
        return raw.raw_image[: raw.sizes.height, : raw.sizes.width, :3] / 65535


def dng_tags(path):
    """The values of a DNG's first directory and of its SubIFD, by name."""
    with tifffile.TiffFile(path) as tiff:
        return {tag.name: tag.value for page in (tiff.pages.first, tiff.pages.first.pages[0]) for tag in page.tags}


def block_means(pixels, rows, columns):
    height, width = pixels.shape[0] // rows, pixels.shape[1] // columns
    return pixels[: rows * height, : columns * width].reshape(rows, height, columns, width, -1).mean((1, 3))
