"""EXIF, GPS and XMP: finding them in a RAW file and writing them into another."""

import io
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from rawlift.files.tiff import (
    ASCII,
    BYTE,
    LONG,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Code,
    Directory,
    Tag,
    Tiff,
    finish_tiff,
    start_tiff,
    write_directory,
)

SOFTWARE = "rawlift"

# Description, make, model, date, artist, rating and copyright.
_MAIN = {270, 271, 272, 306, 315, 18246, 33432}
# TIFF/EP files keep these beside the image instead of in an EXIF directory.
_BESIDE = {Code.ExposureTime, Code.FNumber, Code.ISO, Code.DateTimeOriginal, Code.FocalLength}
# These describe the source's pixels or point into its bytes: components, compressed bits, subject area, maker note,
# colour space, interoperability, subject location and CFA pattern.
_STALE = {37121, 37122, 37396, 37500, 40961, 40965, 41492, 41730}
_MAX_TAG_BYTES = 2**16
# XMP's names for places, beside those that hold "gps", "latitude" and the like.
_PLACES = ("gps", "latitude", "longitude", "longtitude", "altitude", "location")
_PLACE_NAMES = {"city", "state", "provincestate", "country", "countrycode", "countryname"}

_CR3_CANON = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_CR3_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CANON_LENS = 0x95


@dataclass(frozen=True)
class Metadata:
    main: Directory = field(default_factory=Directory)
    exif: Directory = field(default_factory=Directory)
    gps: Directory = field(default_factory=Directory)
    xmp: bytes = b""

    @property
    def camera(self) -> str:
        make, model = self.main.text(Code.Make), self.main.text(Code.Model)
        return model if model.lower().startswith(make.lower().partition(" ")[0]) else f"{make} {model}".strip()

    def without_location(self) -> "Metadata":
        def is_place(name: str) -> bool:
            return name in _PLACE_NAMES or any(word in name for word in _PLACES)

        return replace(self, gps=Directory(), xmp=_xmp_without(self.xmp, is_place))

    def rendered(self, srgb: bool) -> "Metadata":
        """For pixels that were turned upright, and perhaps converted to sRGB."""
        exif = Directory(self.exif | {Code.ColorSpace: Tag.of(SHORT, 1 if srgb else 65535)})
        xmp = _xmp_without(self.xmp, "orientation".__eq__) if b":Orientation" in self.xmp else self.xmp
        return replace(self, exif=exif, xmp=xmp)

    def resized(self, width: int, height: int, scale: int) -> "Metadata":
        """Editors work out the sensor's size from these four tags."""
        exif = Directory(self.exif)
        exif[Code.PixelXDimension], exif[Code.PixelYDimension] = Tag.of(LONG, width), Tag.of(LONG, height)
        for code in (Code.FocalPlaneXResolution, Code.FocalPlaneYResolution):
            if code in exif and scale > 1:
                exif[code] = Tag.of(RATIONAL, exif.numbers(code) * scale)
        return replace(self, exif=exif)

    def write(self, file: BinaryIO, orientation: int = 1) -> dict[int, Tag]:
        """Append the EXIF and GPS directories to a TIFF file, and return the tags for its first directory."""
        tags = {Code.Software: Tag.of(ASCII, SOFTWARE), Code.Orientation: Tag.of(SHORT, orientation)} | self.main
        tags[Code.Exif] = write_directory(file, {Code.ExifVersion: Tag.of(UNDEFINED, b"0231")} | self.exif)
        if self.gps:
            tags[Code.GPS] = write_directory(file, self.gps)
        if self.xmp:
            tags[Code.XMP] = Tag.of(BYTE, self.xmp)
        return tags

    def exif_block(self) -> bytes:
        """EXIF and GPS as JPEG and PNG hold them."""
        block = io.BytesIO()
        start_tiff(block)
        finish_tiff(block, replace(self, xmp=b"").write(block))
        return block.getvalue()


def tiff_metadata(tiff: Tiff) -> Metadata:
    """From an EXIF block or a RAW file built on TIFF: DNG, CR2, NEF, ARW, ORF, PEF and most others."""
    exif = Directory(tiff.root.only(_BESIDE) | tiff.child(tiff.root, Code.Exif))
    if Code.LensInfo in tiff.root:
        exif.setdefault(Code.LensSpecification, tiff.root[Code.LensInfo])
    # Older Canon cameras name the lens in the maker note alone.
    if tiff.data[8:10] == b"CR" and Code.MakerNote in exif:
        lens = tiff.directory(tiff.offset_of(exif[Code.MakerNote])).text(_CANON_LENS)
        if lens and not exif.text(Code.LensModel):
            exif[Code.LensModel] = Tag.of(ASCII, lens)
    gps = tiff.child(tiff.root, Code.GPS)
    return Metadata(tiff.root.only(_MAIN), _portable(exif), _portable(gps), tiff.root.data(Code.XMP))


def cr3_metadata(data: bytes) -> Metadata:
    """From Canon's CR3, which keeps each directory in a box of its own."""
    found = {}
    for name, start, end in boxes(data, 0, len(data)):
        if name == _CR3_XMP:
            found[name] = data[start:end]
        elif name == b"moov":
            for inner, *span in boxes(data, start, min(end, len(data))):
                if inner == _CR3_CANON:
                    found |= {key: data[a:b] for key, a, b in boxes(data, span[0], min(span[1], len(data)))}
    main, exif, gps = (Tiff(found.get(name, b"")).root for name in (b"CMT1", b"CMT2", b"CMT4"))
    return Metadata(main.only(_MAIN), _portable(exif), _portable(gps), found.get(_CR3_XMP, b""))


def jpeg_metadata(data: bytes) -> Metadata:
    """From the JPEG preview in which Fujifilm and Panasonic keep it."""
    from PIL import Image

    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        exif, xmp = image.info.get("exif", b""), image.info.get("xmp", b"")
    return replace(tiff_metadata(Tiff(exif.removeprefix(b"Exif\0\0"))), xmp=xmp)


def boxes(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name or UUID, and the span of the contents, of the first ISO media boxes between two offsets."""
    for _ in range(64):
        if start + 16 > end:
            return
        size, name, long_size = struct.unpack_from(">I4sQ", data, start)
        body = start + (16 if size == 1 else 8)
        size = long_size if size == 1 else size or end - start
        yield (data[body : body + 16], body + 16, start + size) if name == b"uuid" else (name, body, start + size)
        start += size


def _portable(tags: Directory) -> Directory:
    return tags.only({code for code, tag in tags.items() if tag.values.nbytes < _MAX_TAG_BYTES} - _STALE)


def _xmp_without(xmp: bytes, unwanted: Callable[[str], bool]) -> bytes:
    """XMP without the properties whose lower-case names are unwanted. XMP that cannot be parsed is dropped whole."""
    try:
        document = minidom.parseString(xmp.strip(b"\0"))
        for element in document.getElementsByTagName("*"):
            if unwanted(element.tagName.rpartition(":")[2].lower()) and element.parentNode:
                element.parentNode.removeChild(element)
            for name, _ in element.attributes.items():
                if not name.startswith("xmlns") and unwanted(name.rpartition(":")[2].lower()):
                    element.removeAttribute(name)
        return "".join(node.toxml() for node in document.childNodes).encode()
    except (ExpatError, LookupError, ValueError, RecursionError):
        return b""
