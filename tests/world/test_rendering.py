import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.worlds import GOLDEN_DIRECTORY, WALL_SCRIPT, needs_golden, simulate_episode

from lookaway.scenes import Renderer, cameras, layouts, read_record
from lookaway.world.primitives import parse_hex_colour
from lookaway.world.record import compute_ground_truth_boxes
from lookaway.world.render import assign_identity_colours
from lookaway.world.render.visibility import VisibilityMeter


def compute_mask_box(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def get_colours(image):
    return {"#" + bytes(colour).hex() for colour in np.unique(image.reshape(-1, 3), axis=0)}


@settings(max_examples=6)
@given(
    st.sampled_from(["handoff", "crossing", "stroke", "getaway", "trip"]),
    st.sampled_from(list(cameras.RIGS)),
    st.integers(0, 149),
)
def test_instance_ids_depth_colours_and_boxes_are_consistent(script, rig, frame):
    record = simulate_episode(script, layouts.farm, seed=frame)
    camera = cameras.RIGS[rig]("player")(record)
    with Renderer(record, camera) as renderer:
        ids = renderer.render_instance_ids(frame)
        depth = renderer.render_depth(frame)
        obb_image = renderer.render_rgba("colored-obb", frame).copy()
        visibility_meter = VisibilityMeter(renderer)
        visibility_meter.measure_frame(frame, obb_image)
        visibility = visibility_meter.build_result().actors
    assert ((depth == 0) == (ids == 0)).all()
    for instance_id, entity in enumerate(record.entities.values(), 1):
        if not entity.tracked:
            continue
        entity_mask, expected_box = ids == instance_id, compute_ground_truth_boxes(record, entity, camera)[frame]
        assert visibility[entity.id].visible_pixel_count[frame] == entity_mask.sum()
        assert not (entity.id in camera.hidden[frame] and entity_mask.any())
        if entity_mask.sum() > 8:
            assert visibility[entity.id].silhouette_box[frame] == tuple(compute_mask_box(entity_mask))
            assert (compute_mask_box(entity_mask)[:2] >= expected_box[:2] - 1).all() and (
                compute_mask_box(entity_mask)[2:] <= expected_box[2:] + 1
            ).all()
            row, centre = entity.get_row_index(frame), (entity.low + entity.high) / 2
            distance = -(camera.to_camera[frame] @ entity.matrices[row] @ [*centre[row], 1])[2]
            assert (
                np.abs(depth[entity_mask] - distance).max()
                <= np.linalg.norm(entity.high[row] - entity.low[row]) / 2 + 0.02
            )
        assert get_colours(obb_image[obb_image[..., 3] == instance_id][:, :3]) <= {
            assign_identity_colours(record)[entity.id],
            "#ffffff",
        }


def test_oriented_box_has_true_extent_and_white_front():
    record = simulate_episode(WALL_SCRIPT, layouts.desert)
    with Renderer(record, "static") as renderer:
        obb_image = renderer.render_rgba("colored-obb", 0)
        instance_id = list(record.entities).index("other") + 1
        np.testing.assert_allclose(
            compute_mask_box(obb_image[..., 3] == instance_id),
            compute_ground_truth_boxes(record, record.entities["other"], renderer.camera)[0],
            atol=1,
        )
        assert (obb_image[obb_image[..., 3] == instance_id][:, :3] == 255).all(-1).mean() > 0.5
    with Renderer(record, cameras.Follow("other")(record)) as renderer:
        assert "#ffffff" not in get_colours(renderer.picture("colored-obb", 0)[:, 140:180])


def test_proxies_use_prowbench_colours():
    record = simulate_episode("crossing", layouts.park, seed=1)
    with Renderer(record, cameras.Follow()(record)) as renderer:
        mixed_colours = get_colours(renderer.picture("mixed", 60))
        white_image = renderer.picture("white", 60).astype(int)
    assert (
        {"#6b91db", "#3c3d4d", "#50934c", "#34aaea", "#d74535"}
        <= mixed_colours
        <= {"#6b91db", "#3c3d4d", "#50934c", "#34aaea", "#d74535", "#050505", "#42678b"}
    )
    assert (white_image == parse_hex_colour("#aaadb0")).all(-1).any() and np.ptp(white_image, axis=-1).max() < 16


def test_visible_fraction_decreases_behind_wall():
    record = simulate_episode(WALL_SCRIPT, None)
    with Renderer(record, "static") as renderer:
        visibility_meter = VisibilityMeter(renderer)
        for frame in range(0, 150, 2):
            visibility_meter.measure_frame(frame, renderer.render_rgba("colored-obb", frame))
        visibility = visibility_meter.build_result().actors["player"]
    assert (
        visibility.visible_fraction[0],
        visibility.visible_fraction[74],
        visibility.silhouette_box[74],
        visibility.proxy_box[74],
    ) == (1, 0, None, None)
    assert any(0.2 < fraction < 0.8 for fraction in visibility.visible_fraction)


def test_light_level_scales_shaded_brightness():
    record = simulate_episode("fetch")
    record.light[1] = 0.1
    with Renderer(record, next(iter(record.cameras))) as renderer:
        assert renderer.picture("shaded", 1).mean() == pytest.approx(renderer.picture("shaded", 0).mean() / 10, rel=0.1)


@pytest.mark.long
@pytest.mark.skipif(not find_spec("triton"), reason="triton is installed only with GPU builds of PyTorch")
def test_triton_imports_after_opengl_context_creation():
    code = "from lookaway.world.gl import open_context; open_context(); import triton"
    subprocess.run([sys.executable, "-c", code], check=True)


@needs_golden
def test_imported_record_is_rendered_as_boxes():
    record = read_record(GOLDEN_DIRECTORY / "data/short/episodes/syn-001-yard-delivery")
    with Renderer(record, "follow") as renderer:
        player_mask = (
            renderer.picture("colored-obb", 0) == parse_hex_colour(assign_identity_colours(record)["player"])
        ).all(-1)
    expected_box = compute_ground_truth_boxes(record, record.entities["player"], renderer.camera)[0]
    # The bottom edge is not compared, because a dust effect occludes the feet.
    np.testing.assert_allclose(compute_mask_box(player_mask)[:3], expected_box[:3], atol=1)
