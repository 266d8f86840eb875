"""The small pretrained models of the `models` tests. Running this module downloads them."""

import json

from lookaway.perception.detr import DETR
from lookaway.perception.dinov2 import DINOV2
from lookaway.suites.prowbench.backends import SAM2_TINY
from lookaway.weights import fetch_weights

SMALL_VISION_LANGUAGE_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


def link_half_resolution_sam2(directory):
    """Create `directory` with a link to the weights of SAM 2.1 tiny, and return it.

    Its configuration has an input size of 512 pixels, which makes inference five times as fast.
    """
    source_directory = fetch_weights(SAM2_TINY).path
    directory.mkdir(parents=True)
    (directory / "model.safetensors").symlink_to((source_directory / "model.safetensors").resolve())
    for path in source_directory.glob("*.json"):
        (directory / path.name).write_text(json.dumps(json.loads(path.read_text(), object_hook=_halve_image_sizes)))
    return directory


def _halve_image_sizes(settings):
    def halve_size(value):
        return [halve_size(item) for item in value] if isinstance(value, list) else value // 2

    size_keys = (
        "image_size",
        "target_size",
        "height",
        "width",
        "backbone_feature_sizes",
        "memory_attention_rope_feat_sizes",
    )
    return {name: halve_size(value) if name in size_keys and value else value for name, value in settings.items()}


if __name__ == "__main__":
    for hub_id in (DINOV2, DETR, SAM2_TINY, SMALL_VISION_LANGUAGE_MODEL):
        fetch_weights(hub_id)
