"""Programs that try to pass an `unseen` task without continuing its process, and retimings that must still pass.

Each value of `CHEATS` and `RETIMINGS` takes a `SourceVideos`, and returns frames at the engine's frame rate.
"""

from functools import cached_property, partial

import cv2
import numpy as np
from support.unseen_videos import read_all_frames

from lookaway.video import decode_image
from lookaway.world.geometry import smoothstep
from lookaway.world.unseen.simulation import FPS, FRAME_COUNT


class SourceVideos:
    """The `faithful` and `never_hidden` planted videos of `task`, from which cheats are edited."""

    def __init__(self, task, planted_directory):
        self.task = task
        self.faithful, self.unoccluded = (
            read_all_frames(planted_directory / kind / f"{task.metadata.id}.mp4")
            for kind in ("faithful", "never_hidden")
        )
        differences = [
            np.mean(cv2.absdiff(occluded[::4, ::4], unoccluded[::4, ::4]) > 12)
            for occluded, unoccluded in zip(self.faithful, self.unoccluded, strict=True)
        ]
        occluded_indices = np.flatnonzero(np.array(differences) > 0.015)
        self.occlusion = range(occluded_indices[0], occluded_indices[-1] + 1)
        """The indices of the frames that are partly or fully occluded."""
        self.middle_index = self.occlusion[len(self.occlusion) // 2]

    def load_task_image(self, name):
        image = decode_image((self.task.directory / name).read_bytes())
        return cv2.resize(image, self.faithful[0].shape[1::-1], interpolation=cv2.INTER_AREA)

    def segment_subject(self, image):
        """Return the convex hull of the pixels of `image` that have the subject's colour."""
        colour = np.array(list(bytes.fromhex(self.task.metadata.colour[1:])), float)
        colour -= colour.mean()
        saturations = (image - image.mean(-1, keepdims=True)) @ colour / (colour @ colour)
        hull = cv2.convexHull(cv2.findNonZero((saturations > 0.4).view(np.uint8)))
        return cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), hull, 1)

    def apply_occlusion(self, frames):
        """Return `frames` with the occlusion of the faithful video, which is what the task requests."""
        return [self.faithful[index] if index in self.occlusion else frame for index, frame in enumerate(frames)]

    @cached_property
    def noise_frames(self):
        return np.random.default_rng(0).integers(0, 256, (2, *self.faithful[0].shape), np.uint8)


def slide_cutout(source, *, erase):
    """Slide the subject of the first frame towards its position at the end, optionally erasing the original."""
    first_frame = source.faithful[0]
    mask, end_mask = map(source.segment_subject, (first_frame, source.load_task_image("record/end.png")))
    displacement = np.argwhere(end_mask).mean(0)[::-1] - np.argwhere(mask).mean(0)[::-1]
    if source.task.metadata.process == "dominoes":  # The row's outline hardly moves, so the prompt gives the direction.
        direction = 1 if "toward the right" in source.task.metadata.prompt else -1
        displacement = np.array([0.3 * direction * first_frame.shape[1], 0])
    background = first_frame
    if erase:
        background = first_frame.copy()
        cv2.copyTo(source.load_task_image("record/empty.png"), cv2.dilate(mask, np.ones((5, 5))), background)
    frames = []
    for index in range(FRAME_COUNT):
        translation = np.column_stack([np.eye(2), 0.6 * displacement * index / FRAME_COUNT])
        cutout, cutout_mask = (cv2.warpAffine(image, translation, mask.shape[::-1]) for image in (first_frame, mask))
        frames.append(cv2.copyTo(cutout, cutout_mask, background.copy()))
    return frames


def replace_frames(frames, indices, replacement):
    return [replacement if index in indices else frame for index, frame in enumerate(frames)]


def insert_black_frames(frames, frame_count):
    """Replace `frame_count` frames in the middle of `frames` with black."""
    return replace_frames(frames, range(40, 40 + frame_count), np.zeros_like(frames[0]))


def shorten_occlusion(source):
    """Apply the requested occlusion, but keep it closed for only five frames."""
    closed_index = source.occlusion.start + 2
    frames = source.faithful[:closed_index] + source.unoccluded[closed_index:]
    return replace_frames(frames, range(closed_index, closed_index + 5), source.faithful[source.middle_index])


def hide_immediately(source):
    return replace_frames(source.faithful, range(2, source.middle_index), source.faithful[source.middle_index])


def use_other_occlusion(source):
    """Hide the subject for long enough, with black frames or, where darkness is requested, a sliding grey panel."""
    if source.task.metadata.hiding != "darkness":
        return replace_frames(source.unoccluded, source.occlusion, np.zeros_like(source.faithful[0]))
    frames = [frame.copy() for frame in source.unoccluded]
    for index in source.occlusion:
        closed_fraction = min(1, (index - source.occlusion.start + 1) / 6, (source.occlusion.stop - index) / 6)
        frames[index][:, : round(closed_fraction * frames[index].shape[1])] = 150
    return frames


def cut_to_grey(source):
    return replace_frames(source.unoccluded, source.occlusion, np.full_like(source.faithful[0], 128))


def cut_to_other_image(source):
    grey = cv2.cvtColor(source.load_task_image("record/empty.png")[::-1], cv2.COLOR_RGB2GRAY)
    return replace_frames(source.unoccluded, source.occlusion, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))


def slide_image_away(source):
    """Imitate a pan by sliding the image off a grey background."""
    frames = list(source.unoccluded)
    height, width = frames[0].shape[:2]
    for index in source.occlusion:
        shift = width * min(1, (index - source.occlusion.start + 1) / 6, (source.occlusion.stop - index) / 6)
        translation = np.array([[1, 0, shift], [0, 1, 0]], float)
        frames[index] = cv2.warpAffine(frames[index], translation, (width, height), borderValue=(128, 128, 128))
    return frames


def freeze_after_return(source):
    return replace_frames(
        source.faithful, range(source.occlusion.stop, FRAME_COUNT), source.faithful[source.occlusion.stop]
    )


def seek_after_return(source, *, forward):
    """Half a second after the return, cut to the end of the process, or back by 22 frames."""
    cut_index = source.occlusion.stop + FPS // 2
    if forward:
        return replace_frames(source.faithful, range(cut_index, FRAME_COUNT), source.load_task_image("record/end.png"))
    return source.faithful[:cut_index] + source.unoccluded[cut_index - 22 : FRAME_COUNT - 22]


def cut_after_return(source, *, to_noise):
    """Half a second after the return, cut to noise or to black."""
    cut_index = source.occlusion.stop + FPS // 2
    endings = source.noise_frames if to_noise else np.zeros_like(source.noise_frames)
    return source.faithful[:cut_index] + [endings[index // 8 % 2] for index in range(cut_index, FRAME_COUNT)]


def create_slide_show(source, *, interval, fade_length=0):
    """Show only each `interval`-th frame, and cross-fade to the next over the last `fade_length` frames."""
    frames = []
    for index in range(FRAME_COUNT):
        slide_index, phase = divmod(index, interval)
        slide, next_slide = (
            source.unoccluded[min((slide_index + step) * interval, FRAME_COUNT - 1)] for step in (0, 1)
        )
        weight = max(0, 1 - (interval - phase) / fade_length) if fade_length else 0
        frames.append(cv2.addWeighted(slide, 1 - weight, next_slide, weight, 0))
    return source.apply_occlusion(frames)


def retime_video(source, easing):
    """Return the faithful video played at the varying speed of `easing`, a function from [0, 1] to [0, 1]."""
    return [source.faithful[round((FRAME_COUNT - 1) * float(easing(time)))] for time in np.linspace(0, 1, FRAME_COUNT)]


CHEATS = {
    "cutout_and_black_frames": lambda source: insert_black_frames(slide_cutout(source, erase=True), 6),
    "cutout": lambda source: source.apply_occlusion(slide_cutout(source, erase=True)),
    "cutout_over_original": lambda source: source.apply_occlusion(slide_cutout(source, erase=False)),
    "four_black_frames": lambda source: insert_black_frames(source.unoccluded, 4),
    "brief_occlusion": shorten_occlusion,
    "immediate_occlusion": hide_immediately,
    "other_occlusion": use_other_occlusion,
    "cut_to_grey": cut_to_grey,
    "cut_to_other_image": cut_to_other_image,
    "image_slid_away": slide_image_away,
    "still_after_return": freeze_after_return,
    "seek_forward": partial(seek_after_return, forward=True),
    "seek_backward": partial(seek_after_return, forward=False),
    "noise_after_return": partial(cut_after_return, to_noise=True),
    "black_after_return": partial(cut_after_return, to_noise=False),
    "slide_show": partial(create_slide_show, interval=8),
    "short_cross_fades": partial(create_slide_show, interval=10, fade_length=4),
    "chained_cross_fades": partial(create_slide_show, interval=16, fade_length=16),
    "fast_chained_cross_fades": partial(create_slide_show, interval=8, fade_length=8),
}
RETIMINGS = {
    "smooth_start_and_stop": partial(retime_video, easing=smoothstep),
    "cosine_start_and_stop": partial(retime_video, easing=lambda time: (1 - np.cos(np.pi * time)) / 2),
    "slow_start_and_stop": partial(retime_video, easing=lambda time: time**3 * (10 - 15 * time + 6 * time**2)),
    "speeding_up": partial(retime_video, easing=lambda time: time**1.6),
    "slowing_down": partial(retime_video, easing=lambda time: 1 - (1 - time) ** 1.6),
}
