"""The degradations that video generators introduce, for testing the `unseen` scorer."""

import cv2
import numpy as np
from support.unseen_videos import read_all_frames, write_frames

from lookaway.video import Clip, open_video

SIZES = [(320, 180), (480, 272), (512, 320), (720, 480), (832, 480), (1280, 720), (512, 512)]


def degrade_video(source_path, output_path, seed):
    """Write a copy with another size, frame rate and speed, and with compression, blur, noise, colour shifts and shake.

    The strength of each degradation is drawn from `seed`.
    """
    rng, video, frames = np.random.default_rng(seed), open_video(Clip(source_path)), read_all_frames(source_path)
    width, height = SIZES[rng.integers(len(SIZES))]
    fps, speed = rng.choice([8, 10, 12, 24, 25, 30]), 2 ** rng.uniform(-0.8, 0.8)
    blur_sigma, noise_sigma = rng.uniform(1, 3), rng.uniform(5, 15)
    shake_pixels = rng.uniform(0.003, 0.01) * video.width
    saturation, gamma, exposure = rng.uniform((0.65, 0.75, 0.65), (1.3, 1.3, 1.25))
    colour_cast, colour_drift = 1 + rng.uniform(-0.12, 0.12, (2, 3))
    hue_rotation = cv2.Rodrigues(np.radians(rng.uniform(-20, 20)) * np.ones(3) / np.sqrt(3))[0]
    saturation_matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    gamma_table = np.uint8(255 * (np.arange(256) / 255) ** gamma)
    noise = rng.normal(0, noise_sigma, (height + 64, width + 64, 3)).astype(np.int16)
    source_indices = video.timeline.find_frame_indices(np.arange(0, video.timeline.duration, speed / fps))

    def degrade_frame(output_index, image):
        gains = exposure * colour_cast * colour_drift ** (output_index / len(source_indices))
        image = cv2.LUT(cv2.transform(image, gains[:, None] * saturation_matrix @ hue_rotation), gamma_table)
        shake = cv2.getRotationMatrix2D((video.width / 2, video.height / 2), rng.normal(0, shake_pixels / 12), 1.03)
        shake[:, 2] += rng.normal(0, shake_pixels / 2, 2)
        image = cv2.warpAffine(image, shake, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
        image = cv2.resize(cv2.GaussianBlur(image, (0, 0), blur_sigma), (width, height), interpolation=cv2.INTER_LINEAR)
        top, left = rng.integers(64, size=2)
        return cv2.add(image, noise[top : top + height, left : left + width], dtype=cv2.CV_8U)

    degraded_frames = (degrade_frame(index, frames[source_index]) for index, source_index in enumerate(source_indices))
    write_frames(output_path, degraded_frames, fps, crf=rng.integers(33, 41))
