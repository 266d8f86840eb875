"""Edit an unoccluded video to simulate behaviours of video models that the engine's planted videos lack."""

import cv2
import numpy as np
from support.unseen_videos import read_all_frames, write_frames

from lookaway.world.geometry import smoothstep

MODEL_BEHAVIOURS = {
    "small_occluder": "occluder",
    "slow_occluder": "occluder",
    "dim_room": "darkness",
    "late_start": "occluder",
    "early_occlusion": "occluder",
    "push_in": "occluder",
    "redrawn_background": "occluder",
    "cropped": "occluder",
    "letterboxed": "occluder",
}
"""The occlusion type of each behaviour."""


def imitate_model(source_path, output_path, metadata, behaviour, *, is_frozen):
    """Write a copy that hides the subject with `behaviour`. If `is_frozen`, the process stops while fully hidden."""
    frames = read_all_frames(source_path)
    height, width = frames[0].shape[:2]
    hide_index, return_index = (16, 48) if behaviour == "early_occlusion" else (30, 54)
    transition_length = 14 if behaviour == "slow_occluder" else 5
    left, top, right, bottom = np.ravel(np.multiply(metadata.stage, (width, height))).astype(int)
    if behaviour == "small_occluder":
        left, top, right, bottom = _find_subject_box(frames[hide_index - 8 : return_index + 1 : 4], metadata.colour)
    rng, pixel_grid = np.random.default_rng(0), np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
    distortion = cv2.resize(rng.normal(0, 3, (6, 10, 2)), (width, height), interpolation=cv2.INTER_CUBIC)
    shading = cv2.resize(rng.normal(0, 10, (18, 32)), (width, height), interpolation=cv2.INTER_CUBIC)[..., None]

    def render_frame(index):
        frozen_count = np.clip(index - hide_index, 0, return_index - hide_index) if is_frozen else 0
        image = frames[max(0, index - frozen_count - (12 if behaviour == "late_start" else 0))].copy()
        closed_fraction = float(smoothstep(1 + min(index - hide_index, return_index - index) / transition_length))
        if behaviour == "redrawn_background" and index > hide_index:
            source_points = (pixel_grid + distortion).astype(np.float32)
            image = cv2.remap(image, source_points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            image = np.clip(image + shading, 0, 255).astype(np.uint8)
        if behaviour == "dim_room":
            return cv2.convertScaleAbs(image, alpha=1 - 0.96 * closed_fraction, beta=4 * closed_fraction)
        image[top : round(top + closed_fraction * (bottom - top)), left:right] = (214, 160, 128)
        if behaviour == "push_in":
            zoom = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1 + 0.15 * index / len(frames))
            return cv2.warpAffine(image, zoom, (width, height))
        if behaviour == "cropped":
            return image[:, 50:-50].copy()
        return cv2.copyMakeBorder(image, 60, 60, 0, 0, cv2.BORDER_CONSTANT) if behaviour == "letterboxed" else image

    write_frames(output_path, map(render_frame, range(len(frames))), crf=24)


def _find_subject_box(frames, hex_colour, margin=14):
    """Return the left, top, right and bottom of the region in which any of `frames` has `hex_colour`."""
    colour, images = np.array(list(bytes.fromhex(hex_colour[1:])), float), np.array(frames, np.float32)
    colour -= colour.mean()
    saturations = (images - images.mean(-1, keepdims=True)) @ colour / (colour @ colour)
    left, top, width, height = cv2.boundingRect((saturations > 0.5).any(0).view(np.uint8))
    return max(left - margin, 0), max(top - margin, 0), left + width + margin, top + height + margin
