"""The minimum work that each kind of feature requires.

Each `prepare_*` function performs its imports, and returns the function to time.
"""

import gzip
import hashlib
import io
import json
import time
from bisect import bisect_right
from itertools import islice, pairwise

from benchmarks.timing import ResourceUsage


def prepare_decoding(videos):
    """Decode every frame of `videos` on one thread, without converting it to RGB."""
    import av  # noqa: F401

    return lambda: sum(1 for path in videos for _ in _decode_frames(path))


def prepare_seeking(indices_by_video):
    """Decode from the preceding keyframe up to each requested frame, without converting it to RGB.

    The videos must have a constant frame rate.
    """
    import av

    def decode_requested_frames():
        cpu_seconds = 0
        for path, frame_indices in indices_by_video.items():
            with av.open(path) as container:
                packets = [packet for packet in container.demux(video=0) if packet.size]
                keyframes = [index for index, packet in enumerate(packets) if packet.is_keyframe]
                ends_by_keyframe = {keyframes[bisect_right(keyframes, index) - 1]: index + 1 for index in frame_indices}
                container.streams.video[0].codec_context.thread_count = 1
                start_time = time.process_time()
                for keyframe, end in ends_by_keyframe.items():
                    for packet in packets[keyframe:end]:
                        packet.decode()
                cpu_seconds += time.process_time() - start_time
        return ResourceUsage(cpu_seconds, cpu_seconds)

    return decode_requested_frames


def prepare_optical_flow(videos):
    """Decode `videos`, and compute the Farneback flow that HarnessEval-W's physical law skill specifies."""
    import cv2

    def compute_flow():
        for path in videos:
            frames = islice(_decode_frames(path), 0, None, 2)
            images = (frame.to_ndarray(width=320, height=180, format="gray") for frame in frames)
            for previous_image, image in pairwise(images):
                cv2.calcOpticalFlowFarneback(previous_image, image, None, 0.5, 3, 15, 3, 5, 1.2, 0)

    return compute_flow


def prepare_encoding(videos, preset, crf):
    """Encode `videos` from YUV frames with x264. About seven are timed, and the result is scaled by frame count."""
    import av

    def count_frames(path):
        with av.open(path) as container:
            return container.streams.video[0].frames

    def encode_sample():
        # The step is 1 modulo 3, so the sample cycles through the three proxy representations of a view.
        cpu_seconds, sampled_videos = 0, videos[:: len(videos) // 21 * 3 + 1]
        for path in sampled_videos:
            with av.open(io.BytesIO(), "w", "mp4") as container:
                stream = container.add_stream("libx264", 30, {"crf": str(crf), "preset": preset, "threads": "1"})
                for decoded_frame in _decode_frames(path):
                    if not stream.codec_context.is_open:
                        stream.width, stream.height = decoded_frame.width, decoded_frame.height
                    frame = av.VideoFrame.from_ndarray(decoded_frame.to_ndarray(), "yuv420p")
                    start_time = time.process_time()
                    container.mux(stream.encode(frame))
                    cpu_seconds += time.process_time() - start_time
                start_time = time.process_time()
                container.mux(stream.encode())
                cpu_seconds += time.process_time() - start_time
        cpu_seconds *= sum(map(count_frames, videos)) / sum(map(count_frames, sampled_videos))
        return ResourceUsage(cpu_seconds, cpu_seconds)

    return encode_sample


def prepare_parsing(paths):
    """Parse JSON with the standard library and YAML with libyaml, without validation, and hash the other files."""
    import yaml

    def parse_files():
        for path in paths:
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            if ".jsonl" in path.suffixes:
                for line in content.splitlines():
                    json.loads(line)
            elif path.suffix == ".json":
                json.loads(content)
            elif path.suffix == ".yaml":
                yaml.load(content, yaml.CSafeLoader)
            else:
                hashlib.sha256(content)

    return parse_files


def _decode_frames(path):
    import av

    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from container.decode(video=0)
