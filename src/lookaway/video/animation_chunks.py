"""Parses the chunks of animated WebP and PNG (APNG) files, without decoding any pixels."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from lookaway.video import limits
from lookaway.video.limits import VideoError

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_WEBP_HEADER_BYTES = 30
_WEBP_ANIMATION_FLAG = 2
_DEFAULT_FRAME_DURATION = Fraction(1, 10)
"""Browsers display a frame whose delay is 0 for this many seconds."""


@dataclass(frozen=True)
class AnimationInfo:
    """The canvas size of an animated image, and the duration of each frame in seconds."""

    width: int
    height: int
    frame_durations: list[Fraction]


def is_animated_image(path: Path, *, min_frame_count: int = 2) -> bool:
    """Return whether the header of `path` declares a WebP or PNG animation of at least `min_frame_count` frames.

    The file name is ignored. A path that cannot be read gives False.
    """
    with suppress(OSError):
        if path.is_file():  # Opening a pipe would block.
            with path.open("rb") as file:
                return _read_declared_frame_count(file) >= min_frame_count
    return False


def _read_declared_frame_count(file: BinaryIO) -> int:
    """Return 0 for a still image. WebP stores no frame count, so any count above 1 is reported as 2."""
    header = file.read(_WEBP_HEADER_BYTES)
    if header.startswith(_PNG_SIGNATURE):
        for chunk_type, _ in _iterate_png_chunks(file):
            if chunk_type == b"acTL":
                return int.from_bytes(file.read(4))
            if chunk_type == b"IDAT":
                break
    elif header[:4] == b"RIFF" and header[8:16] == b"WEBPVP8X" and int.from_bytes(header[20:21]) & _WEBP_ANIMATION_FLAG:
        frame_count = 0
        for chunk_type, _ in _iterate_webp_chunks(file):
            frame_count += chunk_type == b"ANMF"
            if frame_count == 2:
                return frame_count
        # A truncated animation must be reported as a truncated video, not ignored as an image.
        return 2 if _get_riff_size(header) > file.seek(0, os.SEEK_END) else frame_count
    return 0


def _get_riff_size(header: bytes) -> int:
    return 8 + int.from_bytes(header[4:8], "little")


def _iterate_png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the type and length of each chunk, with `file` positioned at the chunk's data."""
    offset = file.seek(len(_PNG_SIGNATURE))
    while len(header := file.read(8)) == 8 and header[4:].isalpha():
        length = int.from_bytes(header[:4])
        yield header[4:], length
        offset = file.seek(offset + 12 + length)


def _iterate_webp_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the type and length of each top-level chunk, with `file` positioned at the chunk's data."""
    offset = file.seek(12)
    while len(header := file.read(8)) == 8 and header[:3].isalnum():
        length = int.from_bytes(header[4:], "little")
        yield header[:4], length
        offset = file.seek(offset + 8 + length + length % 2)


def read_animation_info(path: Path) -> AnimationInfo:
    """Return the size and frame durations of the animated image at `path`.

    Raises `VideoError` if the file is truncated or its chunk structure is corrupt.
    """
    limits.check_file(path, limits.MAX_IMAGE_BYTES)
    with path.open("rb") as file:
        header = file.read(_WEBP_HEADER_BYTES)
        read_durations = _read_png_durations if header.startswith(_PNG_SIGNATURE) else _read_webp_durations
        durations = list[Fraction]()
        try:
            for duration in read_durations(file, path.stat().st_size):
                durations.append(duration or _DEFAULT_FRAME_DURATION)
                limits.check_limit(path, len(durations), limits.MAX_FRAMES, "frames")
        except (EOFError, ValueError, struct.error) as error:
            error_description = "truncated" if isinstance(error, EOFError) else "damaged"
            seconds = float(sum(durations))
            raise VideoError(
                path, f"{error_description}: it ends at {seconds:.2f} s, after {len(durations)} frames"
            ) from None
    if not durations:
        raise VideoError(path, "contains no frame that can be decoded")
    if header.startswith(_PNG_SIGNATURE):
        width, height = struct.unpack_from(">II", header, 16)
    else:
        width, height = (int.from_bytes(header[offset : offset + 3], "little") + 1 for offset in (24, 27))
    return AnimationInfo(width, height, durations)


def _read_png_durations(file: BinaryIO, file_size: int) -> Iterator[Fraction]:
    """Yield each frame's delay. Raises `EOFError` for a truncated file and `ValueError` for a corrupt one."""
    remaining_frame_count, pending_duration = 0, None
    for chunk_type, length in _iterate_png_chunks(file):
        if file.tell() + length + 4 > file_size:
            raise EOFError
        data = file.read(length)
        if zlib.crc32(data, zlib.crc32(chunk_type)) != int.from_bytes(file.read(4)):
            raise ValueError("checksum mismatch")
        if chunk_type == b"acTL":
            remaining_frame_count = int.from_bytes(data[:4])
        elif chunk_type in (b"fcTL", b"IEND") and pending_duration is not None:
            remaining_frame_count -= 1
            yield pending_duration
        if chunk_type == b"fcTL":
            numerator, denominator = struct.unpack_from(">HH", data, 20)
            pending_duration = Fraction(numerator, denominator or 100)
        elif chunk_type == b"IEND":
            if remaining_frame_count < 0:
                raise ValueError("more frames than the acTL chunk declares")
            return
    raise EOFError if file.tell() >= file_size else ValueError("invalid chunk type")


def _read_webp_durations(file: BinaryIO, file_size: int) -> Iterator[Fraction]:
    """Yield each frame's delay. Raises `EOFError` for a truncated file and `ValueError` for a corrupt one."""
    file.seek(0)
    riff_size = _get_riff_size(file.read(8))
    for chunk_type, length in _iterate_webp_chunks(file):
        if (chunk_end := file.tell() + length) > file_size:
            raise EOFError
        data = file.read(min(length, 20))
        if chunk_type == b"ANMF":
            yield Fraction(int.from_bytes(data[12:15], "little"), 1000)
        elif data[16:] in (b"VP8 ", b"VP8L", b"ALPH"):  # libwebp would skip the frame as an unknown chunk.
            raise ValueError("frame data in a chunk that is not ANMF")
        if chunk_end + length % 2 >= riff_size:
            return
    raise EOFError if riff_size > file_size else ValueError("invalid chunk type")
