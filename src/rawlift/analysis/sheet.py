"""A sheet of crops to look at: a row for each photo, a column for each method."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from rawlift.analysis.methods import Pixels
from rawlift.analysis.protocols import Trial, as_batch, as_bytes

_SIDE, _ZOOM, _LABEL, MOST_ROWS = 96, 2, 16, 48


def busiest(picture: Tensor, side: int, step: int = 1) -> tuple[int, int]:
    """The top and left of the square with the most detail, at multiples of `step`."""
    grey = F.pad(picture.mean(1, keepdim=True), (0, 1, 0, 1), mode="replicate")
    change = grey.diff(dim=2)[..., :-1].abs() + grey.diff(dim=3)[:, :, :-1].abs()
    stride = -(-side // 4 // step) * step
    detail = F.avg_pool2d(change, [min(side, length) for length in picture.shape[2:]], stride)[0, 0]
    top, left = np.unravel_index(int(detail.argmax()), detail.shape)
    return int(top) * stride, int(left) * stride


class Sheet:
    def __init__(self, methods: Sequence[str]) -> None:
        self.heads, self.rows = ["input", *methods, "truth"], list[tuple[str, list[Image.Image]]]()

    def add(self, name: str, trial: Trial, outputs: Sequence[Pixels]) -> None:
        if len(self.rows) == MOST_ROWS:
            return
        (top, left), crops = busiest(trial.target, _SIDE, 12), []
        for picture in [as_batch(trial.given), *map(as_batch, outputs), trial.target]:
            ratio = trial.target.shape[2] // picture.shape[2]
            crop = picture[..., top // ratio : (top + _SIDE) // ratio, left // ratio : (left + _SIDE) // ratio]
            shown = F.interpolate(trial.shown(crop).expand(1, 3, -1, -1), scale_factor=ratio * _ZOOM)
            crops.append(Image.fromarray(as_bytes(shown / 255)))
        self.rows.append((name, crops))

    def picture(self) -> Image.Image:
        across, down = _SIDE * _ZOOM + 4, _SIDE * _ZOOM + _LABEL
        sheet = Image.new("RGB", (across * len(self.heads), _LABEL + down * len(self.rows)), "white")
        draw = ImageDraw.Draw(sheet)
        for column, head in enumerate(self.heads):
            draw.text((column * across, 2), ascii(head[-30:])[1:-1], "black")
        for row, (name, crops) in enumerate(self.rows):
            draw.text((0, _LABEL + row * down + 2), ascii(name)[1:-1], "black")
            for column, crop in enumerate(crops):
                sheet.paste(crop, (column * across, 2 * _LABEL + row * down))
        return sheet
