"""Reading a Bayer DNG. LibRaw decodes the pixels; geometry, levels and colour come from the file's own tags."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawlift.errors import InputError
from rawlift.files.frame import Frame
from rawlift.files.libraw import DAMAGED, DEMOSAICED, MONOCHROME, NotRawError, decoded, not_bayer
from rawlift.files.limits import check_size
from rawlift.files.metadata import tiff_metadata
from rawlift.files.opcodes import BAD_PIXELS, GAIN_MAP, LENS, gain_maps, read_opcodes
from rawlift.files.tiff import Code, Directory, Tiff
from rawlift.sensor.bayer import PATTERNS
from rawlift.sensor.colour import is_usable
from rawlift.sensor.geometry import Rect
from rawlift.sensor.noise import Noise

CFA, LINEAR_RAW = 32803, 34892
D65 = 21
_FLOAT = 3
_COMPRESSIONS = {8: "integer deflate", 9: "GoPro's VC-5", 34892: "lossy JPEG", 52546: "JPEG XL"}
_COLOUR_TAGS = {
    *(50708, 50709, 50735),  # The camera's names and serial number.
    *range(50721, 50730),  # Colour, calibration and reduction matrices, analog balance, white balance.
    *(50731, 50732, 50734, 50739),  # Baseline noise and sharpness, linear response limit, shadow scale.
    *(50778, 50779, 50879, 50931, 50932, 50934),  # Illuminants, colorimetric reference, signatures.
    *range(50936, 50943),  # The profile: name, hue and saturation maps, tone curve, policy, copyright.
    *(50964, 50965, 50981, 50982, 51107, 51108, 51109, 51110),  # Forward matrices, look table, their encodings.
    *range(52529, 52539),  # The third illuminant.
}
# Default scale, anti-alias strength, best quality scale, user crop and the profile's gain table.
_IMAGE_TAGS = {50718, 50738, 50780, 51125, 52525}
# How far from daylight each EXIF light source is. Unlisted ones count as 2.
_DAYLIGHT = {21: 0, 20: 1, 22: 1, 23: 1, 1: 1, 4: 1, 9: 1, 10: 1, 17: 3, 3: 3, 24: 3}


def read_dng(tiff: Tiff, images: list[Directory]) -> Frame:
    raws = [tags for tags in images if tags.integer(Code.Photometric) in (CFA, LINEAR_RAW)]
    tags = next((tags for tags in raws if tags.integer(Code.NewSubfileType) == 0), None)
    if tags is None or tiff.cut_short:
        raise InputError("is damaged or cut short: part of its header is missing")
    check_size(tags.integer(Code.ImageWidth), tags.integer(Code.ImageLength))
    pattern = _pattern(tags)
    counts = _decode(tiff.data, tags)

    # The specification anchors the colour and black patterns, the crop and the opcodes at the active area's corner.
    top, left, bottom, right = (int(edge) for edge in _exactly(4, tags, Code.ActiveArea, 0, 0, *counts.shape))
    active = Rect(left, top, right - left, bottom - top)
    if not active.fits(counts.shape):
        raise InputError("its ActiveArea lies outside its pixels")
    counts, black = _black(counts[active.slices], tags)
    origin = _exactly(2, tags, Code.DefaultCropOrigin, 0, 0)
    crop = Rect(*(round(v) for v in (*origin, *_exactly(2, tags, Code.DefaultCropSize, active.width, active.height))))
    full = 1 if tags.integer(Code.SampleFormat) == _FLOAT else 2 ** tags.integer(Code.BitsPerSample) - 1
    orientation = tiff.root.integer(Code.Orientation)
    frame = Frame(
        counts,
        pattern,
        black,
        white=float(tags.numbers(Code.WhiteLevel, full)[0]),
        orientation=orientation if 1 <= orientation <= 8 else 1,
        default_crop=crop if crop.fits(counts.shape) else None,
        exposure=float(tiff.root.numbers(Code.BaselineExposure, 0)[0].clip(-10, 10)),
        noise_hint=_noise_hint(tags if Code.NoiseProfile in tags else tiff.root),
        image_tags=tags.only(_IMAGE_TAGS),
        metadata=tiff_metadata(tiff),
    )
    return _with_opcodes(_with_colour(frame, tiff.root), tags)


def _exactly(count: int, tags: Directory, code: Code, *default: float) -> NDArray[np.float64]:
    values = tags.numbers(code, *default)
    if values.size != count:
        raise InputError(f"its {code.name} tag has {values.size} values instead of {count}")
    return values


def _pattern(tags: Directory) -> str:
    if tags.integer(Code.Photometric) == LINEAR_RAW:
        raise InputError(MONOCHROME if tags.integer(Code.SamplesPerPixel, 1) == 1 else DEMOSAICED)
    shape = tuple(int(side) for side in _exactly(2, tags, Code.CFARepeatPatternDim, 2, 2).clip(1, 64))
    cell = _exactly(shape[0] * shape[1], tags, Code.CFAPattern).reshape(shape)
    bayer = tags.numbers(Code.CFAPlaneColor, 0, 1, 2).tolist() == [0, 1, 2]
    pattern = "".join("RGB?"[int(colour)] for colour in cell[:2, :2].ravel().clip(0, 3) if bayer)
    if pattern not in PATTERNS or (cell != np.tile(cell[:2, :2], (32, 32))[: shape[0], : shape[1]]).any():
        raise not_bayer(shape)
    if tags.integer(Code.CFALayout, 1) != 1 or tags.integer(Code.SamplesPerPixel, 1) != 1:
        raise not_bayer(())
    return pattern


def _decode(data: bytes, tags: Directory) -> NDArray[Any]:
    """All stored pixels, after the linearization table."""
    shape = tags.integer(Code.ImageLength), tags.integer(Code.ImageWidth)
    compression, bits = tags.integer(Code.Compression, 1), tags.integer(Code.BitsPerSample)
    floats = tags.integer(Code.SampleFormat) == _FLOAT
    if compression not in (1, 7) and not (floats and compression == 8):
        name = _COMPRESSIONS.get(compression, f"type {compression}")
        raise InputError(f"uses {name} compression, which LibRaw cannot decode; save it as a lossless JPEG DNG")
    stored = tags.numbers(Code.TileByteCounts, *tags.numbers(Code.StripByteCounts, len(data))).sum()
    # Lossless JPEG takes at least a bit for each pixel.
    if not 1 <= bits <= 32 or 8 * stored < shape[0] * shape[1] * {1: bits, 7: 1, 8: 0.005}[compression]:
        raise InputError(DAMAGED)
    if floats:  # LibRaw would round them.
        return _decode_floats(data, shape)
    try:
        with decoded(data) as raw:
            counts = raw.raw_image
            if counts.ndim != 2 or counts.shape[0] < shape[0] or counts.shape[1] < shape[1]:
                raise InputError(DAMAGED)
            return counts[: shape[0], : shape[1]].copy()
    except NotRawError as error:
        raise InputError("is a DNG that LibRaw refuses: damaged, or under 22 pixels a side") from error


def _decode_floats(data: bytes, shape: tuple[int, int]) -> NDArray[np.float32]:
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            pages: list[Any] = [file.pages.first, *(file.pages.first.pages or ())]
            return next(page for page in pages if page.shape == shape).asarray().astype(np.float32)
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise InputError(DAMAGED) from error


def _black(counts: NDArray[Any], tags: Directory) -> tuple[NDArray[Any], tuple[float, ...]]:
    """One black level for each site. Any finer pattern is taken out of the counts."""
    rows, columns = (int(side) for side in _exactly(2, tags, Code.BlackLevelRepeatDim, 1, 1).clip(1, 64))
    levels = tags.numbers(Code.BlackLevel, 0)
    cell = _exactly(rows * columns, tags, Code.BlackLevel).reshape(rows, columns) if levels.size > 1 else levels[None]
    if max(cell.shape) <= 2 and Code.BlackLevelDeltaH not in tags and Code.BlackLevelDeltaV not in tags:
        return counts, tuple(np.broadcast_to(cell, (2, 2)).ravel().tolist())
    height, width = counts.shape
    level = float(cell.mean())
    across = _exactly(width, tags, Code.BlackLevelDeltaH, *[0] * width)
    down = _exactly(height, tags, Code.BlackLevelDeltaV, *[0] * height)
    level += float(across.mean() + down.mean())
    counts = counts.astype(np.float32)
    counts -= down[:, None].astype(np.float32)
    for row, line in enumerate(cell):
        counts[row :: len(cell)] -= (np.resize(line, width) + across - level).astype(np.float32)
    return counts, (level,) * 4


def _noise_hint(tags: Directory) -> Noise | None:
    profile = tags.numbers(Code.NoiseProfile)
    if profile.size in (2, 6, 8) and profile.any() and np.all((profile >= 0) & (profile < 1)):
        return Noise(float(profile[::2].mean()), float(profile[1::2].mean()))
    return None


def _with_colour(frame: Frame, root: Directory) -> Frame:
    """Add the matrix that was measured nearest to daylight, and the white balance."""
    index = min(
        (index for index in range(2) if Code.ColorMatrix1 + index in root),
        key=lambda index: _DAYLIGHT.get(root.integer(Code.CalibrationIlluminant1 + index), 2),
        default=None,
    )
    neutral = root.numbers(Code.AsShotNeutral)
    if index is not None:
        matrix = (
            np.diag(_exactly(3, root, Code.AnalogBalance, 1, 1, 1))
            @ _exactly(9, root, Code(Code.CameraCalibration1 + index), *np.eye(3).ravel()).reshape(3, 3)
            @ _exactly(9, root, Code(Code.ColorMatrix1 + index)).reshape(3, 3)
        )
        if not is_usable(matrix):
            raise InputError("its ColorMatrix is damaged")
        frame = replace(frame, matrix=matrix, colour_tags=root.only(_COLOUR_TAGS))
        if not neutral.size and Code.AsShotWhiteXY in root:
            x, y = _exactly(2, root, Code.AsShotWhiteXY)
            neutral = matrix @ [x, y, 1 - x - y]
    if neutral.size == 3 and neutral.min() > 1e-3 * neutral.max() > 0:
        frame = replace(frame, gains=(float(neutral[1] / neutral[0]), 1.0, float(neutral[1] / neutral[2])))
    return frame


def _with_opcodes(frame: Frame, tags: Directory) -> Frame:
    """Sort the opcodes into gains to apply and corrections to pass on. Bad pixels are found without their list."""
    maps, kept, lost = [], [], set()
    for stage, code in enumerate((Code.OpcodeList1, Code.OpcodeList2, Code.OpcodeList3), start=1):
        for opcode in read_opcodes(tags.data(code)):
            if opcode.code == GAIN_MAP and stage > 1:
                maps += gain_maps(opcode, frame.pattern, frame.whole, demosaiced=stage == 3)
            elif stage == 3 or (stage == 2 and opcode.code in LENS):
                kept.append(opcode)
            elif opcode.code not in BAD_PIXELS:
                lost.add(opcode.code)
    notes = tuple(f"its correction of the mosaic, DNG opcode {code}, is not applied" for code in sorted(lost))
    return replace(frame, gain_maps=tuple(maps), opcodes=tuple(kept), notes=notes)
