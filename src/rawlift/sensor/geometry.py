"""Rectangles and EXIF orientations."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

# EXIF orientation -> whether to swap the axes, then reverse the rows, then reverse the columns.
_TURNS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def times(self, scale: int) -> "Rect":
        return Rect(*(value * scale for value in self))

    def moved(self, x: int, y: int) -> "Rect":
        return self._replace(x=self.x + x, y=self.y + y)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether it holds a pixel and lies inside an array of this shape."""
        return 0 <= self.x < self.x + self.width <= shape[1] and 0 <= self.y < self.y + self.height <= shape[0]


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """A view of `pixels` as an EXIF orientation says to show them."""
    swap, rows, columns = _TURNS.get(orientation, _TURNS[1])
    return (pixels.swapaxes(0, 1) if swap else pixels)[:: -1 if rows else 1, :: -1 if columns else 1]


def upright_rect(rect: Rect, shape: tuple[int, ...], orientation: int) -> Rect:
    """Where a rectangle of a stored array of this shape lies in its upright view.

    >>> upright_rect(Rect(0, 0, 3, 1), (4, 6), orientation=6)
    Rect(x=3, y=0, width=1, height=3)
    """
    swap, rows, columns = _TURNS[orientation]
    (x, y, w, h), (height, width) = rect, shape[:2]
    if swap:
        x, y, w, h, height, width = y, x, h, w, width, height
    return Rect(width - x - w if columns else x, height - y - h if rows else y, w, h)


def stored_rect(rect: Rect, shape: tuple[int, ...], orientation: int) -> Rect:
    """The inverse of `upright_rect`; `shape` is still the stored array's."""
    shown = shape[1::-1] if _TURNS[orientation][0] else shape
    return upright_rect(rect, shown, {6: 8, 8: 6}.get(orientation, orientation))
