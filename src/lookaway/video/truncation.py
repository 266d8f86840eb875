"""Detects truncation and damage from a container's structure.

FFmpeg reports no error for a truncated file, or for a section that it cannot parse and skips. A header that only
overstates the frame count is not treated as an error.
"""

import os
import zlib
from pathlib import Path
from typing import BinaryIO

from lookaway.video.limits import VideoError

_MP4_BOX_TYPES = frozenset({b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"styp", b"sidx"})
_EBML_ID, _SEGMENT_ID, _CLUSTER_ID, _CHECKSUM_ID, _VOID_ID = 0x1A45DFA3, 0x18538067, 0x1F43B675, 0xBF, 0xEC
_SEGMENT_CHILD_IDS = {0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1043A770, 0x1254C367, 0x1941A469, _CLUSTER_ID}
_CLUSTER_CHILD_IDS = {0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF}
_MATROSKA_IDS = frozenset({_EBML_ID, _SEGMENT_ID, _CHECKSUM_ID, _VOID_ID} | _SEGMENT_CHILD_IDS | _CLUSTER_CHILD_IDS)
_GIF_IMAGE, _GIF_EXTENSION, _GIF_TRAILER = b",", b"!", b";"
_TS_PACKET_BYTES = 188
_TS_SYNC_BYTE = b"G"
_READ_BUFFER_BYTES = 2**20


def is_truncated(path: Path) -> bool:
    """Return whether the file ends before its structure does. Raises `VideoError` if the structure is invalid."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_TS_PACKET_BYTES + 1)
        if header[4:8] in _MP4_BOX_TYPES:
            return _is_mp4_truncated(file, file_size)
        if int.from_bytes(header[:4]) == _EBML_ID:
            return _is_matroska_truncated(file, file_size)
        if header[:4] == b"RIFF":
            return file_size < 8 + int.from_bytes(header[4:8], "little") < 2**32
        if header[:4] == b"GIF8":
            return _is_gif_truncated(file)
        is_transport_stream = header[:1] == header[_TS_PACKET_BYTES:] == _TS_SYNC_BYTE
        return is_transport_stream and file_size % _TS_PACKET_BYTES != 0


def _build_damage_error(file: BinaryIO, offset: int) -> VideoError:
    return VideoError(Path(file.name), f"damaged near byte {offset:,}")


def _is_mp4_truncated(file: BinaryIO, file_size: int) -> bool:
    offset, box_type = 0, b""
    while offset + 8 <= file_size:
        file.seek(offset)
        header = file.read(16)
        box_size, box_type = int.from_bytes(header[:4]), header[4:8]
        if box_size == 1:  # A 64-bit size follows the type.
            box_size = int.from_bytes(header[8:])
        if box_size < 8:  # The box extends to the end of the file.
            return False
        offset += box_size
    # A fragment header must be followed by its data. Unknown types are ignored, as cameras append non-box trailers.
    return box_type == b"moof" or (offset > file_size and box_type in _MP4_BOX_TYPES)


def _is_matroska_truncated(file: BinaryIO, file_size: int) -> bool:
    segment_end, cluster_end = file_size, 0
    file.seek(0)
    while (element_start := file.tell()) < segment_end:
        element_id, _ = _read_variable_integer(file)
        encoded_size, size_width = _read_variable_integer(file)
        if element_id not in _MATROSKA_IDS or not encoded_size:
            if element_id in _MATROSKA_IDS and file.tell() == file_size:
                return True
            if file.read(_READ_BUFFER_BYTES).strip(b"\0\r\n"):  # Trailing padding from a recorder is accepted.
                raise _build_damage_error(file, element_start)
            return False
        marker_bit = 1 << 7 * size_width
        element_size = encoded_size - marker_bit
        if element_id in (_SEGMENT_ID, _CLUSTER_ID) and element_size == marker_bit - 1:
            continue  # A live recording has elements of unknown size, whose children have known sizes.
        if (element_end := file.tell() + element_size) > file_size:
            return True
        if element_id == _SEGMENT_ID:
            segment_end = element_end
        elif element_id == _CLUSTER_ID:
            cluster_end = element_end
        else:
            is_cluster_checksum = element_id == _CHECKSUM_ID and element_start < cluster_end
            overruns_cluster = element_start < cluster_end < element_end
            if overruns_cluster or (is_cluster_checksum and file.read(4) != _compute_checksum(file, cluster_end)):
                raise _build_damage_error(file, element_start)
            file.seek(cluster_end if is_cluster_checksum else element_end)
    return False


def _read_variable_integer(file: BinaryIO) -> tuple[int, int]:
    """Return an EBML integer, including its marker bit, and its width in bytes. An invalid one gives (0, 0)."""
    first_byte = file.read(1)
    width = 9 - int.from_bytes(first_byte).bit_length()
    return (int.from_bytes(first_byte + file.read(width - 1)), width) if width <= 8 else (0, 0)


def _compute_checksum(file: BinaryIO, end_offset: int) -> bytes:
    """Return the CRC-32 of the bytes from the current position to `end_offset`."""
    checksum = 0
    for offset in range(file.tell(), end_offset, _READ_BUFFER_BYTES):
        checksum = zlib.crc32(file.read(min(_READ_BUFFER_BYTES, end_offset - offset)), checksum)
    return checksum.to_bytes(4, "little")


def _is_gif_truncated(file: BinaryIO) -> bool:
    def skip_palette(extra_byte_count: int) -> None:
        flags = int.from_bytes(file.read(1))
        file.seek(extra_byte_count + (6 << (flags & 7) if flags & 128 else 0), os.SEEK_CUR)

    file.seek(10)
    skip_palette(extra_byte_count=2)
    while (block_type := file.read(1)) in (_GIF_IMAGE, _GIF_EXTENSION):
        file.read(8 if block_type == _GIF_IMAGE else 1)
        if block_type == _GIF_IMAGE:
            skip_palette(extra_byte_count=1)
        while sub_block_size := int.from_bytes(file.read(1)):
            file.read(sub_block_size)
    if block_type not in (b"", _GIF_TRAILER):
        raise _build_damage_error(file, file.tell())
    return not block_type
