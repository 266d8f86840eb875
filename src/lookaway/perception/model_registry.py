"""The networks and external programs of the official protocols, with their sources and hashes."""

from dataclasses import dataclass

from lookaway.weights import MODELS_EXTRA, PackageExtra

OFFICIAL_EXTRA = PackageExtra("official", (*MODELS_EXTRA.modules, "open_clip", "hpsv3"), "hpsv3==1.0.0")
# Only these packages' networks are used. Their dependencies would replace OpenCV, NumPy and transformers.
NONCOMMERCIAL_EXTRA = PackageExtra(
    "noncommercial", (*MODELS_EXTRA.modules, "pyiqa", "vbench"), "pyiqa==0.1.16 vbench==0.1.5"
)


_WBENCH_HUB_ID, _WBENCH_REVISION = "meituan-longcat/WBench-weights", "1c5fde9aed33c2659a620e244d0151b7741e237d"


@dataclass(frozen=True)
class NetworkSpec:
    """The location and the expected content of a network's weights."""

    name: str
    relative_path: str
    """The path of its file under `--weights-root`, or of its directory with a trailing slash."""
    extra: PackageExtra = MODELS_EXTRA
    sha256: str = ""
    """The SHA-256 of its file, or a prefix of it. If it is empty, the hashes that the hub publishes are used."""
    hub_id: str = _WBENCH_HUB_ID
    revision: str | None = _WBENCH_REVISION
    mirror_directory: str = ""
    """The directory under `--weights-root` that mirrors the hub repository."""
    weight_files: tuple[str, ...] = ("*.safetensors",)
    other_files: tuple[str, ...] = ("config.json",)
    """The files that its directory must contain in addition to `weight_files`."""
    weight_hashes: frozenset[str] = frozenset()
    """For a directory, the SHA-256 of each of its weight files."""
    unused_files: tuple[str, ...] = ()
    """Patterns, relative to its directory, of published files that are never read and so are not downloaded."""

    @property
    def hub_path(self) -> str:
        """Its path in the hub repository."""
        return self.relative_path.removeprefix(self.mirror_directory)


@dataclass(frozen=True)
class ExternalProgramSpec:
    """An external program that requires a separate Python environment."""

    name: str
    install_hint: str
    """The installation instructions, for error messages."""
    memory_gigabytes: int
    """The memory to reserve for its networks and their inference."""
    version: str | None = None
    network: NetworkSpec | None = None


def _define_hub_model(name: str, hub_id: str) -> NetworkSpec:
    directory = f"{hub_id.partition('/')[2]}/"
    return NetworkSpec(name, directory, hub_id=hub_id, revision=None, mirror_directory=directory)


CLIP_B32 = NetworkSpec(
    "CLIP ViT-B/32",
    "clip/ViT-B-32.pt",
    OFFICIAL_EXTRA,
    "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af",
)
CLIP_L14 = NetworkSpec(
    "CLIP ViT-L/14",
    "clip/ViT-L-14.pt",
    OFFICIAL_EXTRA,
    "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836",
)
AESTHETIC_HEAD = NetworkSpec(
    "LAION aesthetic head",
    "aesthetic/sa_0_4_vit_l_14_linear.pth",
    MODELS_EXTRA,
    "2cd4e60f4f24ae3bcd57b847b13c1f3ba27edc28cc1a7f9ce74ee9f421243cba",
)
RAFT = NetworkSpec(
    "RAFT Things",
    "raft/raft-things.pth",
    MODELS_EXTRA,
    "fcfa4125d6418f4de95d84aec20a3c5f4e205101715a79f193243c186ac9a7e1",
)
AMT = NetworkSpec(
    "AMT-S", "amt/amt-s.pth", NONCOMMERCIAL_EXTRA, "07e7e03405c213fe4405678db9b42d05671e48c56faf6a441b99bb0047d3cf77"
)
MUSIQ_KONIQ, MUSIQ_SPAQ = (
    NetworkSpec(
        f"MUSIQ {dataset}",
        f"pyiqa/musiq_{dataset.lower()}_ckpt-{sha256}.pth",
        NONCOMMERCIAL_EXTRA,
        sha256,
        "chaofengc/IQA-PyTorch-Weights",
        revision=None,
        mirror_directory="pyiqa/",
    )
    for dataset, sha256 in (("KonIQ", "e95806b9"), ("SPAQ", "358bb6af"))
)
HPSV3 = NetworkSpec(
    "HPSv3",
    "HPSv3/HPSv3.safetensors",
    OFFICIAL_EXTRA,
    "a13d7ff5a07b7ffa0f7824e60d62e6ae144541ceefd5224b4c08fda7ab39f353",
)
# HPSv3's checkpoint contains every weight, so the base model provides only the configuration and the tokenizer.
HPSV3_BASE = NetworkSpec("Qwen2-VL-7B settings", "Qwen2-VL-7B-Instruct/", weight_files=())
PLAUSIBILITY = NetworkSpec("plausibility reward model", "qwen3vl-a3b-visual-plausibility/")
SAM3 = _define_hub_model("SAM 3", "facebook/sam3")
SAM2 = _define_hub_model("SAM 2.1 large", "facebook/sam2.1-hiera-large")

MEGASAM = ExternalProgramSpec(
    "megasam",
    "in a clone of MirroS-Lab/HarnessEval-W, run `conda env create -f docs/installation/metrics.environment.yml`, "
    "then in that environment `pip install -e . && tools/install_harnesseval_metric_deps.sh`",
    24,
    network=NetworkSpec(
        "MegaSaM",
        "megasam/",
        weight_files=("*.pth", "huggingface/**/*.safetensors"),
        other_files=("megasam_final.pth", "depth_anything_vitl14.pth"),
        weight_hashes=frozenset(
            {
                "f386b79d7cf41ac3c339ec4364a40378a1529a9cee74271bedf5eb10e43e748a",  # The tracker.
                "6c6a383e33e51c5fdfbf31e7ebcda943973a9e6a1cbef1564afe58d7f2e8fe63",  # Depth Anything.
                "13952af59d28d21d4de5873f8b8bf6d679c5dd031dbf7f9e5818cbeca579f6af",  # UniDepth.
            }
        ),
        # The blobs repeat the files of UniDepth's snapshot.
        unused_files=("torch_hub_checkpoints/metric_depth_vit_large_800k.pth", "huggingface/hub/*/blobs/*"),
    ),
)
VIPE = ExternalProgramSpec(
    "vipe",
    "in a separate environment with Python 3.10 to 3.14, a CUDA build of PyTorch and the CUDA toolkit's `nvcc`, "
    "run `pip install nvidia-vipe==1.2.0`, which compiles it from source",
    24,
    "1.2.0",
)
MET3R = ExternalProgramSpec(
    "met3r",
    "in a separate environment with git, a CUDA build of PyTorch and the CUDA toolkit's `nvcc`, "
    "run `pip install git+https://github.com/mohammadasim98/met3r`, which compiles PyTorch3D and FeatUp",
    8,
)

PROGRAMS = {program.name: program for program in (MEGASAM, VIPE, MET3R)}
REQUIREMENTS_BY_SUITE: dict[str, tuple[NetworkSpec | ExternalProgramSpec, ...]] = {
    "harnesseval": (
        CLIP_B32,
        CLIP_L14,
        AESTHETIC_HEAD,
        MUSIQ_KONIQ,
        HPSV3,
        HPSV3_BASE,
        RAFT,
        AMT,
        PLAUSIBILITY,
        MEGASAM,
    ),
    "prowbench": (SAM3, SAM2, CLIP_B32, CLIP_L14, AESTHETIC_HEAD, MUSIQ_SPAQ, RAFT, AMT, VIPE, MET3R),
}
"""The networks and external programs that each suite's official profile can require, by suite name."""
