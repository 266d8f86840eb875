"""A simulated vision model that decodes its media and names their colours, with an optional injected server fault."""

import io
import json
import re
import threading
from functools import cache
from itertools import groupby

import av
import cv2
import numpy as np
from support.judge_server import HttpResponse, ScriptedCompletion, build_schema_instance, get_schema

RGB_BY_COLOUR = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "black": (0, 0, 0),
    "grey": (128, 128, 128),
}
TOKENS_PER_FRAME = 64


def _classify_colour(pixels):
    mean_rgb = pixels[::16, ::16].mean(axis=(0, 1))
    return min(RGB_BY_COLOUR, key=lambda colour: np.abs(mean_rgb - RGB_BY_COLOUR[colour]).sum())


@cache
def _decode_colours(kind, data):
    """Return the colour of each frame, and the frame rate."""
    if kind == "image":
        return [_classify_colour(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB))], 1
    with av.open(io.BytesIO(data)) as container:
        frames = container.decode(video=0)
        colours = [_classify_colour(frame.to_ndarray(format="rgb24", width=32, height=32)) for frame in frames]
        return colours, float(container.streams.video[0].guessed_rate)


class SimulatedVisionModel:
    """A `respond` function for `server`.

    `fault` names the fault to inject. `replace_colour(index, colour)` alters the frames of a request after they are
    billed: it returns the colour that the model sees, or None to drop the frame.
    """

    def __init__(self, server, fault=None, replace_colour=lambda index, colour: colour):
        self.server, self.fault, self.replace_colour = server, fault, replace_colour
        self.replies_by_prompt, self.call_count, self.last_reply = {}, 0, ""
        self.in_flight_changed, self.in_flight_replies = threading.Condition(), []

    def __call__(self, body):
        self.call_count += 1
        if self.fault == "throttles" and self.call_count % 5 == 1:
            return HttpResponse(429, {"error": {"message": "slow down", "code": 429}}, {"Retry-After": "0"})
        if self.fault == "rejects data uris" and "data:video" in str(body):
            return HttpResponse(400, {"error": {"message": "Failed to load image or audio file"}})
        parts = [part for turn in self.server.parse_messages(body) for part in turn]
        model_inputs = self.build_model_inputs(parts)
        prompt = "".join(part for part in parts if isinstance(part, str))
        is_prompt_only = model_inputs == [prompt]
        frame_count = sum(len(frames) for frames in model_inputs if not isinstance(frames, str))
        token_count = len(prompt) // 4 + TOKENS_PER_FRAME * frame_count
        reply = (
            json.dumps(build_schema_instance(get_schema(body)))
            if get_schema(body)
            else self.answer_prompt(model_inputs, prompt)
        )
        match self.fault:
            case "caches by text" if not is_prompt_only:
                reply = self.replies_by_prompt.setdefault(prompt, reply)
            case "crosstalk" if "colors" in prompt:
                reply = self.get_oldest_in_flight_reply(reply)
            case "constant reply":
                reply = "red, green"
            case "template tokens" if not all(isinstance(part, str) for part in parts):
                token_count += 8
            case "reasons first" if not get_schema(body):
                if body["max_tokens"] < 100:
                    choice = {"finish_reason": "length", "message": {"content": "Red, green, blue, yellow could be"}}
                    return HttpResponse(200, {"choices": [choice], "usage": {"prompt_tokens": token_count}})
                reply = f"<|channel>thought Red, green, blue, yellow could be.<channel|>{reply}"
            case "leaks":
                reply = self.last_reply = self.last_reply if is_prompt_only else reply
        return ScriptedCompletion(reply, None if self.fault == "no usage" else token_count)

    def get_oldest_in_flight_reply(self, reply):
        with self.in_flight_changed:
            self.in_flight_replies.append(reply)
            self.in_flight_changed.notify_all()
            self.in_flight_changed.wait_for(lambda: len(self.in_flight_replies) > 1, timeout=0.05)
            oldest_reply = self.in_flight_replies[0]
            self.in_flight_changed.wait(0.005)
            self.in_flight_replies.remove(reply)
        return oldest_reply

    def sample_frames(self, media):
        """Return (timestamp, colour) for each frame of `media` that the server samples."""
        colours, source_fps = _decode_colours(media.kind, media.data)
        if media.kind == "image":
            return [(0, colours[0])]
        if self.fault == "needs faststart" and 0 < media.data.find(b"mdat") < media.data.find(b"moov"):
            return []
        count = round(len(colours) / source_fps * (2 if self.fault == "ignores fps" else media.fps or 2))
        counts_by_fault = {
            "exactly 8 frames": 8,
            "at least 4 frames": max(4, count),
            "at most 12 frames": min(12, count),
        }
        count = counts_by_fault.get(self.fault, count)
        source_indices = [int((index + 0.5) * len(colours) / count) for index in range(count)]
        frames = [(index / source_fps, colours[index]) for index in source_indices]
        if self.fault == "skips frames":
            return [frame for index, frame in enumerate(frames) if index < 9 or index >= count - 5]
        if self.fault == "samples twice":
            return [frames[index * (count - 1) // 3] for index in range(4)]
        if self.fault == "default timestamps":
            return [(index, colour) for index, (_, colour) in enumerate(frames)]
        return frames

    def build_model_inputs(self, parts):
        """Return `parts` with each image or video replaced by the list of frames that is billed for it."""
        inputs = [part if isinstance(part, str) else self.sample_frames(part) for part in parts]
        media_indices = [index for index, part in enumerate(parts) if not isinstance(part, str)]
        frames = [frame for index in media_indices for frame in inputs[index]]
        match self.fault:
            case "drops media":
                frames = []
            case "merges adjacent images":
                for index in media_indices[1::2]:
                    inputs[index] = [] if index - 1 in media_indices else inputs[index]
                return inputs
            case "decoder order":
                frames = frames[len(frames) // 2 :] + frames[: len(frames) // 2]
            case "images first":
                indices_by_kind = sorted(media_indices, key=lambda index: parts[index].kind)
                frames = [frame for index in indices_by_kind for frame in inputs[index]]
            case "mixed offsets" if len({parts[index].kind for index in media_indices}) > 1:
                frames = frames[len(frames) // 2 :] + frames[:1] * len(frames)
            case "first image only":
                frames = frames[:1] * len(frames)
            case "grey":
                frames = [(timestamp, "grey") for timestamp, _ in frames]
            case "keeps first 18":
                frames = frames[:18]
            case "keeps first 12":
                frames = frames[:12]
            case "keeps last 18":
                frames = frames[-18:]
        frames = [(timestamp, self.replace_colour(index, colour)) for index, (timestamp, colour) in enumerate(frames)]
        for index in media_indices:
            inputs[index], frames = frames[: len(inputs[index])], frames[len(inputs[index]) :]
        return inputs

    def answer_prompt(self, model_inputs, prompt):
        frames_by_label, label = {}, ""
        for part in model_inputs:
            if not isinstance(part, str):
                frames_by_label.setdefault(label, []).extend(frame for frame in part if frame[1])
            elif "video:" in part or "still picture:" in part:
                label = part
        all_frames = [frame for frames in frames_by_label.values() for frame in frames]
        frames = frames_by_label.get("The second video:") or frames_by_label.get("The video:") or all_frames
        if match := re.search(r"does (\w+) first appear", prompt):
            return str(next((timestamp for timestamp, colour in frames if colour == match[1]), "never"))
        if not frames:
            return (
                "Perhaps blue, green, yellow, red or pink?" if self.fault == "verbose" else "red, green, blue, yellow"
            )
        colours = [colour for colour, _ in groupby(colour for _, colour in frames)]
        if self.fault == "misses green":
            colours = [colour for colour in colours if colour != "green"] or ["black"]
        return ("<think>yellow? red?</think>I see " if self.fault == "verbose" else "") + ", ".join(colours)
