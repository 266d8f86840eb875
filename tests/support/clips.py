"""Creates real video files with known content."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from support.room import build_trajectory, render_view

CAMERA_MOVES = {
    "W": ((0, 0, 0), (0, 0, 1.5)),
    "S": ((0, 0, 0), (0, 0, -1.5)),
    "left": ((0, -30, 0), (0, 0, 0)),
    "right": ((0, 30, 0), (0, 0, 0)),
    "stay": ((0, 0, 0), (0, 0, 0)),
}
"""The rotation in degrees and the translation of each named move."""


@cache
def render_camera_path(moves, seed=0, frames_per_move=12):
    """Return RGB frames of a textured room along `moves`, such as "W left", with `frames_per_move` frames each."""
    poses = build_trajectory(*((frames_per_move, *CAMERA_MOVES[move]) for move in moves.split()))
    return np.array([cv2.cvtColor(render_view(pose, (256, 144), seed=seed), cv2.COLOR_GRAY2RGB) for pose in poses])


def create_indexed_frames(frame_count, size=(64, 48)):
    """Return uniform grey frames of `size` (width, height), whose brightness encodes their index."""
    return [np.full((size[1], size[0], 3), 10 + 8 * index, np.uint8) for index in range(frame_count)]


def read_frame_indices(frames):
    """Return the index that the brightness of each frame encodes."""
    return [round((float(np.mean(frame)) - 10) / 8) for frame in frames]


def write_test_video(
    path, frames, fps=10, codec="libx264", pixel_format="yuv420p", times=None, options=None, configure_stream=None
):
    """Encode `frames` to `path`, and return `path`.

    `times` gives each frame's timestamp in seconds, and `options` configures the muxer. `configure_stream` is
    called with the stream before the first frame is encoded.
    """
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, Fraction(fps))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = pixel_format
        if times:
            encoder.time_base = Fraction(1, 1000)
        if configure_stream:
            configure_stream(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(
                format=pixel_format,
                dst_colorspace={1: "ITU709"}.get(encoder.colorspace),
                dst_color_range=encoder.color_range,
            )
            if times:
                frame.pts, frame.time_base = round(times[index] * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux_video(source_path, target_path, transform_packets):
    """Copy a video without decoding it, and return `target_path`. `transform_packets` maps the list of packets."""
    with av.open(str(source_path)) as source, av.open(str(target_path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in transform_packets([packet for packet in source.demux() if packet.size]):
            packet.stream = stream
            target.mux(packet)
    return target_path
