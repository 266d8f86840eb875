"""Small, randomly initialised versions of the protocols' networks, saved in the formats of the official checkpoints."""

import argparse
import io
import pickle
import re
import zipfile
from types import SimpleNamespace

from lookaway.perception import model_registry
from lookaway.perception.amt import import_vbench_module
from lookaway.weights import Weights

_QWEN_TOKENS = [
    f"<|{name}|>"
    for name in ["endoftext", "im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad"]
]
_CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}{% if c.type == 'text' %}{{ c.text }}"
    "{% else %}<|vision_start|><|{{ c.type }}_pad|><|vision_end|>{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TEXT_CONFIG = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_QWEN_TEXT_CONFIG = _TEXT_CONFIG | {"num_key_value_heads": 1, "initializer_range": 0.2}
_QWEN3_VISION_CONFIG = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}


def create_weights(root, network):
    """Save `network` under `root` unless it exists, and return its `Weights`."""
    return Weights(network.name, save_networks(root, network) / network.relative_path, f"{root} {network.name}")


def save_networks(root, *networks):
    """Save each of `networks` that does not yet exist under `root`, and return `root`."""
    import torch

    for network in networks:
        if not (path := root / network.relative_path).exists():
            (path if network.relative_path.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            torch.manual_seed(len(network.relative_path))
            _SAVE_FUNCTIONS[network](path)
    return root


def _build_clip_model(patch_size, dimensions):
    import open_clip

    vision_config, text_config = (
        {"layers": 2, "width": 64, "patch_size": patch_size},
        {"layers": 1, "width": 64, "heads": 1},
    )
    return open_clip.CLIP(dimensions, vision_config, text_config, quick_gelu=True)


def save_as_torchscript(model, path):
    """Write the tensors of `model` in the layout of `torch.jit.save`, which PyTorch 2.16 no longer has."""
    import torch

    root_module = SimpleNamespace()
    for name, tensor in (model.state_dict() | {"input_resolution": torch.tensor(224)}).items():
        *parent_names, leaf_name = name.split(".")
        module = root_module
        for parent_name in parent_names:
            module = vars(module).setdefault(parent_name, SimpleNamespace())
        setattr(module, leaf_name, tensor.half())
    torch.save(root_module, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("/data.pkl"):
                content = content.replace(b"ctypes\nSimpleNamespace\n", b"c__torch__\nModule\n")
                archive.writestr(name.replace("data.pkl", "constants.pkl"), pickle.dumps(()))
            archive.writestr(name, content)


def _save_aesthetic_head(path):
    import torch

    torch.save({"weight": torch.randn(1, 768), "bias": torch.tensor([5.0])}, path)


def _save_musiq(path):
    import torch
    from pyiqa.archs.musiq_arch import MUSIQ

    model = MUSIQ(pretrained=False, num_layers=1)
    model.head.bias.data += 60
    torch.save(model.state_dict(), path)


def build_original_raft():
    settings = argparse.Namespace(small=False, mixed_precision=False, alternate_corr=False)
    return import_vbench_module("third_party.RAFT.core.raft").RAFT(settings).eval()


def _save_raft(path):
    import torch

    model = build_original_raft()
    for name, tensor in model.state_dict().items():
        if "norm" in name and tensor.is_floating_point():  # Random values expose a misnamed layer.
            tensor.uniform_(0.5, 1.5)
    torch.save({f"module.{name}": tensor for name, tensor in model.state_dict().items()}, path)


def _save_amt(path):
    import torch

    torch.save({"state_dict": import_vbench_module("third_party.amt.networks.AMT-S").Model().state_dict()}, path)


def _build_qwen_tokenizer():
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    vocabulary = {token: index for index, token in enumerate([*sorted(ByteLevel.alphabet()), *_QWEN_TOKENS])}
    tokenizer = transformers.Qwen2Tokenizer(vocabulary, [], eos_token="<|im_end|>")
    tokenizer.add_tokens(_QWEN_TOKENS, special_tokens=True)
    token_ids = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    return tokenizer, {f"{name}_token_id": vocabulary[f"<|{token}|>"] for name, token in token_ids.items()}


def _build_qwen2_vl_config():
    import transformers

    tokenizer, token_ids = _build_qwen_tokenizer()
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 1e4}
    text_config = _QWEN_TEXT_CONFIG | {"vocab_size": len(tokenizer) + 1, "rope_parameters": rope}
    vision_config = {"depth": 1, "embed_dim": 16, "num_heads": 2, "hidden_size": 32, "initializer_range": 0.2}
    return transformers.Qwen2VLConfig(text_config=text_config, vision_config=vision_config, **token_ids)


def _save_hpsv3_base(path):
    import transformers

    _build_qwen2_vl_config().save_pretrained(path)
    components = transformers.Qwen2VLImageProcessor(), _build_qwen_tokenizer()[0], transformers.Qwen2VLVideoProcessor()
    transformers.Qwen2VLProcessor(*components, chat_template=_CHAT_TEMPLATE).save_pretrained(path)


def _save_hpsv3(path):
    import torch
    import transformers
    from safetensors.torch import save_file

    state = transformers.Qwen2VLModel(_build_qwen2_vl_config()).bfloat16().state_dict()
    state = {re.sub("^language_model", "model", name): tensor for name, tensor in state.items()}
    state["lm_head.weight"] = state["model.embed_tokens.weight"].clone()
    for index, sizes in {0: (32, 1024), 3: (1024, 16), 5: (16, 2)}.items():
        state |= {
            f"rm_head.{index}.{name}": 3 * tensor for name, tensor in torch.nn.Linear(*sizes).state_dict().items()
        }
    save_file(state, path)


def _save_qwen3(path, config_class, text_config, vision_config):
    import transformers

    tokenizer, token_ids = _build_qwen_tokenizer()
    config = config_class(
        text_config=_QWEN_TEXT_CONFIG | text_config, vision_config=_QWEN3_VISION_CONFIG | vision_config, **token_ids
    )
    transformers.AutoModelForImageTextToText.from_config(config).bfloat16().save_pretrained(path)
    image_processor = transformers.Qwen2VLImageProcessor(
        patch_size=16, size={"shortest_edge": 1024, "longest_edge": 2**14}
    )
    video_processor = transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 2**20})
    transformers.Qwen3VLProcessor(
        image_processor, tokenizer, video_processor, chat_template=_CHAT_TEMPLATE
    ).save_pretrained(path)


def _save_plausibility_model(path):
    import transformers

    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 1e4}
    experts = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
    text_config = experts | {"vocab_size": 85000, "head_dim": 16, "rope_parameters": rope}
    _save_qwen3(path, transformers.Qwen3VLMoeConfig, text_config, {"deepstack_visual_indexes": [0]})


def save_qwen_judge(path):
    """Save a small model with the architecture of Qwen3.6-27B to `path`, and return `path`."""
    import transformers

    heads = {
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    }
    layers = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    _save_qwen3(path, transformers.Qwen3_5Config, heads | layers | {"vocab_size": 272, "head_dim": 256}, {})
    return path


def _save_sam3(path):
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    side = 112
    backbone = _TEXT_CONFIG | {
        "image_size": side,
        "window_size": 4,
        "global_attn_indexes": [0],
        "pretrain_image_size": side,
    }
    vision_config = {
        "backbone_config": backbone | {"model_type": "sam3_vit_model"},
        "backbone_feature_sizes": [[32, 32], [16, 16], [8, 8]],
    }
    single_layer_config = {"num_layers": 1, "intermediate_size": 32}
    detector = transformers.Sam3Config(
        vision_config=vision_config,
        text_config=_TEXT_CONFIG | {"vocab_size": 600, "max_position_embeddings": 32},
        geometry_encoder_config=single_layer_config,
        detr_encoder_config=single_layer_config,
        detr_decoder_config=single_layer_config | {"num_queries": 3},
    )
    tracker = transformers.Sam3TrackerVideoConfig(vision_config=vision_config, memory_attention_num_layers=1)
    # An untrained detector has low scores, so the default thresholds would discard all its tracks.
    config = transformers.Sam3VideoConfig(
        detector_config=detector, tracker_config=tracker, low_res_mask_size=32, new_det_thresh=0.2, hotstart_delay=0
    )
    config.image_size = side
    model = transformers.Sam3VideoModel(config)
    with torch.no_grad():
        model.tracker_model.mask_decoder.pred_obj_score_head.proj_out.bias += 5
    model.save_pretrained(path)
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    size = {"height": side, "width": side}
    transformers.Sam3VideoProcessor(
        transformers.Sam3ImageProcessor(size=size),
        transformers.Sam2VideoVideoProcessor(size=size),
        transformers.CLIPTokenizer({word: index for index, word in enumerate(tokens)}, []),
    ).save_pretrained(path)


def _save_megasam(path):
    (path / "huggingface/hub").mkdir(parents=True, exist_ok=True)
    for name in (*model_registry.MEGASAM.network.other_files, "huggingface/hub/model.safetensors"):
        (path / name).write_bytes(name.encode())


_SAVE_FUNCTIONS = {
    model_registry.CLIP_B32: lambda path: save_as_torchscript(_build_clip_model(32, 512), path),
    model_registry.CLIP_L14: lambda path: save_as_torchscript(_build_clip_model(14, 768), path),
    model_registry.AESTHETIC_HEAD: _save_aesthetic_head,
    model_registry.MUSIQ_KONIQ: _save_musiq,
    model_registry.MUSIQ_SPAQ: _save_musiq,
    model_registry.RAFT: _save_raft,
    model_registry.AMT: _save_amt,
    model_registry.HPSV3: _save_hpsv3,
    model_registry.HPSV3_BASE: _save_hpsv3_base,
    model_registry.PLAUSIBILITY: _save_plausibility_model,
    model_registry.SAM3: _save_sam3,
    model_registry.MEGASAM.network: _save_megasam,
}
