"""Images for a judge that show a whole frame next to an enlarged region of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookaway.perception.measurement import Measurement, Meter, Reading
from lookaway.perception.pixels import downscale_frame
from lookaway.video import Pixels, Span, decode_image, encode_image

CropBox = tuple[int, int, int, int]

_TILE_HEIGHT, _GAP_WIDTH, _MAX_TILE_WIDTH = 360, 6, 1440
_JPEG_QUALITY = 88


class JpegReading(Reading):
    jpegs: list[bytes]


def _build_tile(rgb: Pixels, zoom: CropBox) -> Pixels:
    def resize_to_tile_height(image: Pixels, interpolation: int) -> Pixels:
        width = np.clip(round(image.shape[1] * _TILE_HEIGHT / image.shape[0]), 1, _MAX_TILE_WIDTH)
        return np.asarray(cv2.resize(image, (int(width), _TILE_HEIGHT), interpolation=interpolation))

    gap = np.full((_TILE_HEIGHT, _GAP_WIDTH, 3), 255, np.uint8)
    return np.hstack(
        [
            resize_to_tile_height(rgb, cv2.INTER_AREA),
            gap,
            resize_to_tile_height(_crop_region(rgb, zoom), cv2.INTER_CUBIC),
        ]
    )


def build_tile_from_jpeg(jpeg: bytes, zoom: CropBox, video_width: int) -> bytes:
    """Return a JPEG tile of the stored frame `jpeg`. `zoom` is in the pixels of a video of width `video_width`."""
    rgb = decode_image(jpeg)
    x0, y0, x1, y1 = (round(value * rgb.shape[1] / video_width) for value in zoom)
    return encode_image(_build_tile(rgb, (x0, y0, x1, y1)), quality=_JPEG_QUALITY)


def _crop_region(rgb: Pixels, box: CropBox) -> Pixels:
    region = rgb[max(box[1], 0) : box[3], max(box[0], 0) : box[2]]
    return region if region.size else rgb


@dataclass(frozen=True)
class ZoomTiles(Measurement[JpegReading]):
    """A JPEG of each frame at `slots`, next to an enlargement of the region `zoom`."""

    cache_name = "Tiles"
    method = "frame and zoom, 360 pixels high"
    slots: tuple[int, ...]
    zoom: CropBox | None
    """If it is None, only the frames are stored, so that the region can be chosen later."""

    def meter(self, span: Span) -> Meter[JpegReading]:
        jpegs = []
        for slot in self.slots:
            frame = yield span.frames[slot]
            image = _build_tile(frame.rgb, self.zoom) if self.zoom else downscale_frame(frame, 1280)
            jpegs.append(encode_image(image, quality=_JPEG_QUALITY))
        return JpegReading(jpegs=jpegs)


@dataclass(frozen=True)
class SubjectCrop(Measurement[JpegReading]):
    """A JPEG of the frame at `slot` with `box` outlined, next to an enlargement of `box`, under `title`."""

    cache_name = "Portrait"
    method = "848x416 panel"
    slot: int
    box: CropBox
    title: str

    def meter(self, span: Span) -> Meter[JpegReading]:
        rgb = (yield span.frames[self.slot]).rgb
        panel = np.full((416, 848, 3), 32, np.uint8)
        annotated = cv2.rectangle(rgb.copy(), self.box[:2], self.box[2:], (255, 255, 255), 2)
        for image, left, available_width in ((annotated, 0, 576), (_crop_region(rgb, self.box), 592, 256)):
            scale = min(available_width / image.shape[1], 384 / image.shape[0])
            width, height = (max(1, round(side * scale)) for side in image.shape[1::-1])
            top, left = 32 + (384 - height) // 2, left + (available_width - width) // 2
            interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            panel[top : top + height, left : left + width] = cv2.resize(
                image, (width, height), interpolation=interpolation
            )
        cv2.putText(panel, self.title, (8, 23), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 1, cv2.LINE_AA)
        return JpegReading(jpegs=[encode_image(panel, quality=_JPEG_QUALITY)])
