"""Print each PROWBench metric on videos with each injected fault.

Usage: python -m benchmarks.planted DIRECTORY [SEED]
"""

import sys
from pathlib import Path

import lookaway
from lookaway.scenes import Scene, layouts, save_record
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.dataset.fault_injection import FAULTS

LAYOUTS_BY_SCRIPT = {
    "handoff": "market",
    "glance": "park",
    "shove": "warehouse",
    "crossing": "street",
    "greeting": "snow",
}
METRICS_BY_REPRESENTATION = {
    "colored-obb": ("iou", "miss", "visible_iou", "same_re_iou", "id_switches"),
    "shaded": ("rot", "depth_trans"),
}


def main(output_directory, seed=31):
    """Render five episodes with every fault into `output_directory`, score them, and print a Markdown table."""
    record_directory = output_directory / "records"
    for index, (script_name, layout_name) in enumerate(LAYOUTS_BY_SCRIPT.items()):
        scene = Scene(script_name, layouts.LAYOUTS[layout_name], seed=(seed, index), size=(640, 360))
        SCRIPTS[script_name].stage(scene)
        save_record(scene.simulate(), record_directory / script_name)
    dataset = lookaway.worlds("prowbench", out=output_directory, record=record_directory, also="shaded", planted=True)
    (task_directory,) = dataset.tasks
    column_names = [f"`{metric_id}`" for metric_ids in METRICS_BY_REPRESENTATION.values() for metric_id in metric_ids]
    print("| Fault |", " | ".join(column_names), "|")
    print("|---" * (1 + len(column_names)) + "|")
    for fault in ("none", *FAULTS):
        video_directory = task_directory / "episodes" if fault == "none" else task_directory / "planted" / fault
        cells = []
        for representation, metric_ids in METRICS_BY_REPRESENTATION.items():
            scorecard = lookaway.run(
                "prowbench",
                tasks=task_directory,
                videos=video_directory,
                representation=representation,
                only=metric_ids,
                out=output_directory / "runs" / fault / representation,
            )
            metrics = scorecard.metrics.per_metric
            cells += [f"{metrics[f'portable_{metric_id}'].raw_score:.2f}" for metric_id in metric_ids]
        print(f"| {fault} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
