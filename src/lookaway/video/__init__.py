"""Reads, samples and writes video. This package alone interprets frame times, sizes and colour tags."""

from lookaway.video.base import Video
from lookaway.video.clip import VIDEO_SUFFIXES, Clip, is_video_file, select_video_files
from lookaway.video.frame import Frame, Pixels
from lookaway.video.image_sequence import check_image, decode_image
from lookaway.video.limits import VideoError
from lookaway.video.reader import open_video, read_frames
from lookaway.video.timeline import Span, Timeline, sample_uniform_indices
from lookaway.video.writer import convert_to_standard_mp4, encode_image, encode_video, open_video_writer, write_video

__all__ = [
    "VIDEO_SUFFIXES",
    "Clip",
    "Frame",
    "Pixels",
    "Span",
    "Timeline",
    "Video",
    "VideoError",
    "check_image",
    "convert_to_standard_mp4",
    "decode_image",
    "encode_image",
    "encode_video",
    "is_video_file",
    "open_video",
    "open_video_writer",
    "read_frames",
    "sample_uniform_indices",
    "select_video_files",
    "write_video",
]
