"""The built-in metrics of `lookaway measure`. `pyproject.toml` registers each under its name in lower case."""

from functools import partial
from importlib.resources import files
from pathlib import Path

from lookaway.judges import PromptTemplates
from lookaway.perception import model_registry
from lookaway.perception.activity import Activity
from lookaway.perception.amt import Smoothness
from lookaway.perception.clip_model import AestheticQuality, BackgroundConsistency
from lookaway.perception.dinov2 import DINOV2, AppearanceConsistency
from lookaway.perception.flow import DynamicDegree
from lookaway.perception.hpsv3 import HumanPreference
from lookaway.perception.metrics import VideoMetric
from lookaway.perception.musiq import ImagingQuality
from lookaway.perception.pixels import Flickering, FrameSimilarity
from lookaway.perception.plausibility import Plausibility
from lookaway.perception.raft import RaftDynamic, RaftWarpError
from lookaway.perception.warp import WarpError
from lookaway.weights import Weights


def _create_plausibility(weights: Weights) -> Plausibility:
    prompts = PromptTemplates(Path(str(files("lookaway.suites.harnesseval")), "prompts"))
    return Plausibility(weights, prompts.render("plausibility"))


FLICKERING = VideoMetric(
    description="1 minus the mean difference between consecutive frames at 10 fps",
    higher_is_better=True,
    create_measurement=Flickering,
)
DYNAMIC = VideoMetric(
    description="1 if the video has substantial motion according to DIS optical flow, and 0 otherwise",
    higher_is_better=True,
    create_measurement=DynamicDegree,
)
MEAN_FRAME_DIFF = VideoMetric(
    description="The mean greyscale difference between 12 evenly spaced frames, from 0 to 1",
    create_measurement=FrameSimilarity,
    extract_value=lambda reading: reading.mean_frame_difference,
)
PEAK_FRAME_DIFF = VideoMetric(
    description="The largest greyscale difference between 12 evenly spaced frames, from 0 to 1",
    create_measurement=FrameSimilarity,
    extract_value=lambda reading: reading.peak_frame_difference,
)
FROZEN = VideoMetric(
    description="1 if the content never changes, and 0 otherwise",
    higher_is_better=False,
    create_measurement=Activity,
    extract_value=lambda reading: reading.frozen,
)
STATIC_FRACTION = VideoMetric(
    description="The longest run of unchanged frames, as a fraction of the non-blank frames",
    create_measurement=Activity,
    extract_value=lambda reading: reading.still_share,
)
BLANK_FRAMES = VideoMetric(
    description="The number of blank frames",
    higher_is_better=False,
    create_measurement=Activity,
    extract_value=lambda reading: reading.blank_frames,
)
CUTS = VideoMetric(
    description="The number of cuts",
    higher_is_better=False,
    create_measurement=Activity,
    extract_value=lambda reading: len(reading.cuts),
)
PORTABLE_WARP_ERROR = VideoMetric(
    description="1000 times the mean squared error of frames warped along DIS optical flow",
    higher_is_better=False,
    create_measurement=WarpError,
)
PORTABLE_BACKGROUND = VideoMetric(
    description="Background consistency: the similarity of DINOv2 embeddings at 2 fps, from 0 to 1",
    higher_is_better=True,
    create_measurement=AppearanceConsistency,
    extract_value=lambda reading: reading.consistency,
    models=(DINOV2,),
)
BACKGROUND = VideoMetric(
    description="Background consistency: the similarity of CLIP embeddings at 2 fps, from 0 to 1",
    higher_is_better=True,
    create_measurement=BackgroundConsistency,
    extract_value=lambda reading: reading.consistency,
    models=(model_registry.CLIP_B32,),
)
RAFT_DYNAMIC = VideoMetric(
    description="Dynamic degree: 1 if the video has substantial motion according to RAFT optical flow, and 0 otherwise",
    higher_is_better=True,
    create_measurement=RaftDynamic,
    models=(model_registry.RAFT,),
)
WARP_ERROR = VideoMetric(
    description="1000 times the mean squared error of frames warped along RAFT optical flow",
    higher_is_better=False,
    create_measurement=RaftWarpError,
    models=(model_registry.RAFT,),
)
SMOOTHNESS = VideoMetric(
    description="VBench's motion smoothness: 1 minus the error of interpolating every second frame",
    higher_is_better=True,
    create_measurement=Smoothness,
    models=(model_registry.AMT,),
)
HARNESSEVAL_SMOOTHNESS = VideoMetric(
    description="Motion smoothness at 10 fps and a short side of at most 512 pixels",
    higher_is_better=True,
    create_measurement=partial(Smoothness, rate=10),
    models=(model_registry.AMT,),
)
AESTHETIC = VideoMetric(
    description="VBench's aesthetic quality: the mean LAION rating of every frame, divided by 10",
    higher_is_better=True,
    create_measurement=AestheticQuality,
    models=(model_registry.CLIP_L14, model_registry.AESTHETIC_HEAD),
)
HARNESSEVAL_AESTHETIC = VideoMetric(
    description="The mean LAION aesthetic rating at 2 fps, divided by 10",
    higher_is_better=True,
    create_measurement=partial(AestheticQuality, rate=2),
    models=(model_registry.CLIP_L14, model_registry.AESTHETIC_HEAD),
)
IMAGING = VideoMetric(
    description="VBench's imaging quality: the mean MUSIQ rating of every frame, from 0 to 100",
    higher_is_better=True,
    create_measurement=ImagingQuality,
    models=(model_registry.MUSIQ_SPAQ,),
)
HARNESSEVAL_IMAGING = VideoMetric(
    description="The mean MUSIQ rating at 2 fps, from 0 to 100",
    higher_is_better=True,
    create_measurement=partial(ImagingQuality, rate=2),
    models=(model_registry.MUSIQ_KONIQ,),
)
HPSV3 = VideoMetric(
    description="The mean human preference reward of 20 evenly spaced frames, which is unbounded",
    higher_is_better=True,
    create_measurement=HumanPreference,
    models=(model_registry.HPSV3, model_registry.HPSV3_BASE),
)
PLAUSIBILITY = VideoMetric(
    description="A reward model's grade of realism from 1 to 5, with lookaway's prompt",
    higher_is_better=True,
    create_measurement=_create_plausibility,
    models=(model_registry.PLAUSIBILITY,),
)
