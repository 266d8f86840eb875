"""Render contact sheets of all actions, layouts and render modes.

Usage: `python benchmarks/contact_sheets.py OUTPUT_DIRECTORY`.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from lookaway.video import encode_image
from lookaway.world.cameras import Follow, Static
from lookaway.world.content.layouts import LAYOUTS
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.dataset.episode import EpisodeSpec
from lookaway.world.render import PROXIES, Renderer

TILE_SIZE = (384, 216)


def draw_caption(image, caption):
    cv2.rectangle(image, (0, 0), (12 + 9 * len(caption), 20), (20, 20, 20), -1)
    return cv2.putText(image, caption, (4, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)


def simulate_episode(script, layout, seed=0):
    return EpisodeSpec(SCRIPTS[script], LAYOUTS[layout], (seed,)).simulate(script)


def select_rig(event):
    if event.action == "brake":  # Deceleration is visible only against a static background.
        return Static(event.actor, angle=65, height=2)
    if event.action in ("enter", "drive"):
        return Follow(event.actor, -60, 6 if event.action == "drive" else 3.4, 1.7, turning=False)
    angle = 30 if "door" in event.action else 50 if event.action in ("throw", "kick", "wave") else 80
    return Follow(event.actor, angle, 3.4, 1.7, turning=False)


def render_action_rows():
    rendered_actions = set()
    for script in (name for name, script in SCRIPTS.items() if script.track == "short"):
        record = simulate_episode(script, "beach")
        for event in record.events:
            if event.action not in rendered_actions:
                rendered_actions.add(event.action)
                rig = select_rig(event)
                with Renderer(record, rig(record), TILE_SIZE) as renderer:
                    frames = np.linspace(event.start_frame, event.end_frame, 5).round().astype(int)
                    row = [renderer.picture("shaded", frame) for frame in frames]
                yield event.action, row


def render_mode_row(script, layout, frame, seed=0, render_modes=("shaded", *PROXIES)):
    record = simulate_episode(script, layout, seed)
    with Renderer(record, next(iter(record.cameras))) as renderer:
        images = [
            cv2.resize(renderer.picture(render_mode, frame), TILE_SIZE, interpolation=cv2.INTER_AREA)
            for render_mode in render_modes
        ]
    return [
        draw_caption(image, render_mode if index else layout)
        for index, (render_mode, image) in enumerate(zip(render_modes, images, strict=True))
    ]


def main(output_directory):
    actions = [[draw_caption(row[0], action), *row[1:]] for action, row in render_action_rows()]
    layouts = [render_mode_row("crossing" if name == "street" else "haul", name, 100, 3) for name in LAYOUTS]
    overview_rows = [
        render_mode_row("crossing", "street", 30, 1),
        render_mode_row("handoff", "park", 95, 2),
        render_mode_row("haul", "warehouse", 100, 3),
    ]
    sheets = {"looks": overview_rows}
    for name, rows, rows_per_sheet in (("actions", actions, 7), ("layouts", layouts, 5)):
        sheets |= {
            f"{name}-{start // rows_per_sheet + 1}": rows[start : start + rows_per_sheet]
            for start in range(0, len(rows), rows_per_sheet)
        }
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, rows in sheets.items():
        (output_directory / f"{name}.png").write_bytes(
            encode_image(np.vstack([np.hstack(row) for row in rows]), ".png")
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
