"""Background people who take no part in a scene's action."""

import itertools

import numpy as np

from lookaway.world import actions
from lookaway.world.content.actors import person
from lookaway.world.geometry import compute_forward_vector, compute_norm, compute_yaw
from lookaway.world.scene.scene import Scene
from lookaway.world.scene.site import sample_occupied_ground


def bystanders(scene: Scene, count: int = 3) -> None:
    """Add up to `count` people to `scene` who walk and pause, avoiding the existing paths and lines of sight."""
    rng = scene.rng
    occupied_points = sample_occupied_ground(scene.build_preliminary_record())
    subject_positions = next(iter(scene.objects.values())).channels["position"]
    unused_ids = (name for number in itertools.count(1) if (name := f"npc-{number:02}") not in scene.objects)
    for _ in range(count):
        for _ in range(60):
            start = subject_positions[rng.integers(len(subject_positions))] * (1, 0, 1) + rng.uniform(
                (-6, 0, -8), (6, 0, 1)
            )
            end = start + compute_forward_vector(rng.uniform(0, 360)) * rng.uniform(3, 5.5)
            path = np.linspace(start, end, 12)
            if compute_norm(occupied_points[:, None] - path).min() > 1.1:
                break
        else:
            continue
        occupied_points = np.vstack([occupied_points, path])
        walker = person(scene, start, float(compute_yaw(end - start)), id=next(unused_ids))
        walker.background, speed = True, rng.uniform(0.8, 1.2)
        while walker.remaining_seconds > 0.5:
            if rng.random() < 0.3:
                actions.stand(walker, min(rng.uniform(2, 6), walker.remaining_seconds))
            else:
                fraction = min(1.0, walker.remaining_seconds * speed / float(compute_norm(end - start)))
                actions.walk(walker, start + fraction * (end - start), speed=speed)
                start, end = end, start
