"""The measurements behind each skill: CPU substitutes in the portable profile, or the protocol's networks."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, override

from lookaway.errors import LookawayError
from lookaway.fields import normalise_name
from lookaway.files import files_below
from lookaway.judges import PromptTemplates
from lookaway.perception import amt, clip_model, dinov2, hpsv3, megasam, musiq, raft
from lookaway.perception import model_registry as networks
from lookaway.perception.embedding import CosineReading, EmbeddingReading
from lookaway.perception.flow import DynamicDegree, MotionSignals
from lookaway.perception.measurement import Measurement
from lookaway.perception.pixels import Flickering
from lookaway.perception.plausibility import Plausibility
from lookaway.perception.poses import CameraPoses, Poses
from lookaway.runner import ModelResources
from lookaway.suites.harnesseval.constants import (
    APPEARANCE,
    DRIFT,
    LAW,
    MOTION,
    OBSERVATION_SKILLS,
    PLAUSIBILITY,
    RENDER,
    RETURN,
    VIEWPOINT,
)
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.observation import compute_chunk_quality, score_observation
from lookaway.suites.harnesseval.revisit import SAMPLE_COUNT, SamplePairs
from lookaway.suites.harnesseval.rounding import compute_mean6, normalise_range
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_result import SkillError, SkillResult
from lookaway.weights import Weights

_COMMON_METHODS = {LAW: MotionSignals.method, **dict.fromkeys(RUBRICS, "a judge's eight answers on 12 frames")}
_OFFICIAL_PLAUSIBILITY_PROMPT_SHA256 = "17b786a54fc15179b6bc0e4c11a8aba3f99daf366e1df3ceeabc07052bc01580"


class Component(NamedTuple):
    """A measurement, and the function that extracts a skill's component value from its reading."""

    measurement: Measurement[Any]
    extract_value: Callable[[Any], Any] = lambda reading: reading.value


class Profile(ABC):
    """Selects the measurements of each skill. A method raises `SkillError` if its measurement is unavailable."""

    methods: Mapping[str, str]
    """The scorecard's description of each skill's method."""
    blockers: list[str]
    settings: Mapping[str, str] = {}
    """Further settings in which compared runs must agree."""

    @abstractmethod
    def get_components(self, skill_id: str) -> dict[str, Component]:
        """Return the components of the observation skill `skill_id`, or of one chunk if it is the drift skill."""

    @abstractmethod
    def score_observation(self, skill_id: str, values: dict[str, Any]) -> SkillResult:
        """Return the result of the observation skill `skill_id` from the `values` of its components."""

    @abstractmethod
    def compute_chunk_quality(self, values: dict[str, Any]) -> float | None:
        """Return the quality of one chunk from the `values` of its components, or None if one is invalid."""

    @abstractmethod
    def get_embedding_measurement(self) -> Measurement[EmbeddingReading]:
        """Return the measurement that embeds a video's frames."""

    @abstractmethod
    def get_similarity_measurement(self, sample_pairs: SamplePairs) -> Measurement[CosineReading]:
        """Return the measurement of the embedding similarity of each of `sample_pairs`."""

    @abstractmethod
    def get_pose_source(self, task: Task) -> Measurement[Poses] | Path:
        """Return the measurement that estimates the camera poses of `task`, or the file that holds them."""


class PortableProfile(Profile):
    """Measurements that run on any CPU. `embedder` is the hub id or the directory of a DINOv2 model."""

    methods = _COMMON_METHODS | {
        RENDER: Flickering.method,
        MOTION: DynamicDegree.method,
        APPEARANCE: dinov2.AppearanceConsistency.method,
        VIEWPOINT: f"NavScore on poses by {CameraPoses.method}, in place of MegaSaM",
        DRIFT: "drift with DINOv2 in place of CLIP, and chunk quality as the mean of flickering, dynamic "
        f"({DynamicDegree.method}) and background (DINOv2)",
        RETURN: "return consistency with DINOv2 in place of CLIP",
    }
    blockers = ["the portable profile uses substitutes for the protocol's networks"]

    def __init__(self, resources: ModelResources, skill_ids: Collection[str], embedder: str) -> None:
        self._embedder_weights: Weights | None = None
        self._embedder_error = "no selected skill uses the embedder"
        if {APPEARANCE, DRIFT, RETURN}.intersection(skill_ids):
            try:
                self._embedder_weights = resources.fetch_model(embedder, "dinov2")
            except LookawayError as error:
                if embedder != dinov2.DINOV2:
                    raise
                self._embedder_error = str(error)

    @override
    def get_components(self, skill_id: str) -> dict[str, Component]:
        flickering, dynamic = Component(Flickering()), Component(DynamicDegree(with_margin=True))
        if skill_id == RENDER:
            return {"flickering": flickering}
        if skill_id == MOTION:
            margin = Component(dynamic.measurement, lambda reading: reading.margin)
            return {"portable_dynamic": dynamic, "dynamic_margin": margin}
        if skill_id == PLAUSIBILITY:
            raise SkillError("the plausibility reward model has no portable substitute")
        background = Component(self.get_embedding_measurement(), lambda reading: reading.consistency)
        if skill_id == APPEARANCE:
            return {"portable_background": background}
        return {"flickering": flickering, "dynamic": dynamic, "background": background}

    @override
    def score_observation(self, skill_id: str, values: dict[str, Any]) -> SkillResult:
        reasons = {
            RENDER: "aesthetic, imaging and hpsv3 have no portable substitute",
            MOTION: "smoothness has no portable substitute",
            APPEARANCE: "DINOv2 is a substitute for CLIP",
        }
        return SkillResult.create_unavailable(skill_id, reasons[skill_id], values)

    @override
    def compute_chunk_quality(self, values: dict[str, Any]) -> float:
        return compute_mean6(*values.values())

    @override
    def get_embedding_measurement(self) -> Measurement[EmbeddingReading]:
        return dinov2.AppearanceConsistency(self._get_embedder_weights())

    @override
    def get_similarity_measurement(self, sample_pairs: SamplePairs) -> Measurement[CosineReading]:
        return dinov2.ViewSimilarity(self._get_embedder_weights(), SAMPLE_COUNT, sample_pairs)

    @override
    def get_pose_source(self, task: Task) -> Measurement[Poses]:
        return CameraPoses()

    def _get_embedder_weights(self) -> Weights:
        if self._embedder_weights is None:
            raise SkillError(self._embedder_error)
        return self._embedder_weights


_REQUIRED_MODELS: dict[str, tuple[networks.NetworkSpec | networks.ExternalProgramSpec, ...]] = {
    RENDER: (networks.CLIP_L14, networks.AESTHETIC_HEAD, networks.MUSIQ_KONIQ, networks.HPSV3, networks.HPSV3_BASE),
    MOTION: (networks.RAFT, networks.AMT),
    APPEARANCE: (networks.CLIP_B32,),
    PLAUSIBILITY: (networks.PLAUSIBILITY,),
    VIEWPOINT: (networks.MEGASAM,),
    RETURN: (networks.CLIP_B32,),
}


class OfficialProfile(Profile):
    """The protocol's networks. The constructor raises `LookawayError` if one that `skill_ids` need is missing."""

    methods = _COMMON_METHODS | {
        RENDER: "LAION's aesthetic head, MUSIQ, HPSv3 and flickering",
        MOTION: "dynamic by RAFT, and smoothness by AMT-S",
        APPEARANCE: clip_model.BackgroundConsistency.method,
        PLAUSIBILITY: Plausibility.method,
        VIEWPOINT: "NavScore on poses by MegaSaM",
        DRIFT: "drift of CLIP embeddings and of the four observation skills",
        RETURN: "return consistency with CLIP",
    }

    def __init__(
        self, resources: ModelResources, skill_ids: Collection[str], prompts: PromptTemplates, model_id: str
    ) -> None:
        skill_ids = {*skill_ids, *(OBSERVATION_SKILLS if DRIFT in skill_ids else ())}
        resources.fetch_resources(
            *(model for skill_id, models in _REQUIRED_MODELS.items() if skill_id in skill_ids for model in models)
        )
        self._resources, self._model_id = resources, model_id
        self._plausibility_prompt, self.blockers = prompts.render("plausibility"), []
        if PLAUSIBILITY in skill_ids:
            prompt_sha256 = hashlib.sha256(self._plausibility_prompt.encode()).hexdigest()
            self.settings = {"plausibility_sha256": prompt_sha256}
            if prompt_sha256 != _OFFICIAL_PLAUSIBILITY_PROMPT_SHA256:
                self.blockers.append(
                    "the reward model's prompt differs from the authors' words; save their prompt as "
                    "plausibility.txt in the --prompts directory"
                )
        self._pose_directory = resources.get_output_directory(networks.MEGASAM) if VIEWPOINT in skill_ids else None
        self._pose_paths: dict[str, list[Path]] = {}
        for path in files_below(self._pose_directory, ".npz") if self._pose_directory else ():
            case_key = normalise_name(path.stem.removesuffix(".pose").removesuffix("_droid"))
            self._pose_paths.setdefault(case_key, []).append(path)
        if self._pose_directory and not self._pose_paths:
            raise LookawayError(
                f"{self._pose_directory}: holds no CASE.pose.npz; --program megasam takes a directory of pose files "
                f"or a Python interpreter"
            )

    @override
    def get_components(self, skill_id: str) -> dict[str, Component]:
        resources = self._resources
        if skill_id == RENDER:
            aesthetic = clip_model.AestheticQuality(resources[networks.CLIP_L14], resources[networks.AESTHETIC_HEAD], 2)
            preference = hpsv3.HumanPreference(resources[networks.HPSV3], resources[networks.HPSV3_BASE])
            return {
                "aesthetic": _build_scaled_component(aesthetic, 0, 1),
                "imaging": _build_scaled_component(musiq.ImagingQuality(resources[networks.MUSIQ_KONIQ], 2), 0, 100),
                "hpsv3": _build_scaled_component(preference, -8, 12),
                "flickering": Component(Flickering()),
            }
        if skill_id == MOTION:
            return {
                "dynamic": Component(raft.RaftDynamic(resources[networks.RAFT])),
                "smoothness": Component(amt.Smoothness(resources[networks.AMT], 10)),
            }
        if skill_id == APPEARANCE:
            return {"background": Component(self.get_embedding_measurement(), lambda reading: reading.consistency)}
        if skill_id == PLAUSIBILITY:
            plausibility = Plausibility(resources[networks.PLAUSIBILITY], self._plausibility_prompt)
            return {"visual_plausibility": _build_scaled_component(plausibility, 0, 5)}
        return {
            name: component
            for observation_id in OBSERVATION_SKILLS
            for name, component in self.get_components(observation_id).items()
        }

    @override
    def score_observation(self, skill_id: str, values: dict[str, Any]) -> SkillResult:
        return score_observation(skill_id, values)

    @override
    def compute_chunk_quality(self, values: dict[str, Any]) -> float | None:
        return compute_chunk_quality(values)

    @override
    def get_embedding_measurement(self) -> Measurement[EmbeddingReading]:
        return clip_model.BackgroundConsistency(self._resources[networks.CLIP_B32])

    @override
    def get_similarity_measurement(self, sample_pairs: SamplePairs) -> Measurement[CosineReading]:
        return clip_model.ThumbnailSimilarity(self._resources[networks.CLIP_B32], SAMPLE_COUNT, sample_pairs)

    @override
    def get_pose_source(self, task: Task) -> Measurement[Poses] | Path:
        if self._pose_directory is None:
            return megasam.MegaSamPoses(self._resources[networks.MEGASAM])
        # The original tools write MODEL/FAMILY/CASE.pose.npz. In that layout, skip the files of other models.
        paths = [
            path
            for path in self._pose_paths.get(normalise_name(task.case_id), ())
            if (parents := path.relative_to(self._pose_directory).parts[-3:-1])[1:] != (task.family,)
            or parents[0] == self._model_id
        ]
        if len(paths) != 1:
            raise SkillError(f"{self._pose_directory} holds {len(paths)} pose files of this case and model, expected 1")
        return paths[0]


def _build_scaled_component(measurement: Measurement[Any], low: float, high: float) -> Component:
    """Return a component that maps the value of `measurement` from [`low`, `high`] to [0, 1]."""
    return Component(measurement, lambda reading: normalise_range(reading.value, low, high))
