"""What can be learnt about an image, document or recording without decoding all of it."""

import binascii
import io
import re
import struct
from dataclasses import dataclass
from typing import Literal

import imagesize

MediaKind = Literal["image", "document", "audio", "video"]

IMAGE_HEADER_CHARS = 400_000
"""A JPEG states its size after its metadata, which can hold a thumbnail and a colour profile."""

_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")
_RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")


@dataclass(frozen=True, slots=True)
class Media:
    kind: MediaKind
    width: int = 0
    height: int = 0
    pages: int = 0
    size_bytes: int = 0
    low_detail: bool = False

    @property
    def measured(self) -> bool:
        """Whether its token count follows from what is known."""
        return self.width > 0


def kind_of(hint: str) -> MediaKind:
    """From a MIME type or a block's type name."""
    kinds: tuple[MediaKind, ...] = ("image", "audio", "video")
    return next((kind for kind in kinds if kind in hint), "document")


def inspect(kind: MediaKind, data: str, low_detail: bool = False) -> Media:
    """`data` is base64, a data URL, or a reference to a file elsewhere."""
    if data.startswith("data:"):
        data = data.partition(",")[2]
    width = height = pages = 0
    if kind == "image":
        width, height = _dimensions(_decoded(data[:IMAGE_HEADER_CHARS]))
    elif kind == "document":
        pages = len(_PDF_PAGE.findall(_decoded(data)))
    return Media(kind, width, height, pages, len(data) * 3 // 4, low_detail)


def _decoded(data: str) -> bytes:
    try:
        # Google's SDK uses the URL-safe alphabet; extra padding completes a cut-off tail.
        return binascii.a2b_base64(data.replace("-", "+").replace("_", "/") + "==")
    except ValueError:
        return b""


def _dimensions(header: bytes) -> tuple[int, int]:
    if not header.startswith(_RASTER_SIGNATURES):
        return 0, 0
    try:
        width, height = imagesize.get(io.BytesIO(header))
    except (ValueError, struct.error):
        return 0, 0
    return (width, height) if width > 0 and height > 0 else (0, 0)
