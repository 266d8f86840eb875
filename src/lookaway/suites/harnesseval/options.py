"""The suite's options, and the combinations in which an option cannot have an effect."""

from pathlib import Path
from typing import Annotated

from lookaway.fields import SuiteOptions
from lookaway.runner import NotASetting, RunConfig
from lookaway.runner.settings import reject_options


class HarnessEvalOptions(SuiteOptions):
    """No option is a setting, because the provenance records the plans, images, judges and weights themselves."""

    plan_root: Annotated[Path | None, NotASetting] = None
    """The directory of skill plans. Default: plans/ next to the manifest."""
    assets_root: Annotated[Path | None, NotASetting] = None
    """The directory that the manifest's image paths are relative to."""
    backend_config: Annotated[Path | None, NotASetting] = None
    """The original tools' back end configuration, from which the judges are read."""
    score_cached: Annotated[bool, NotASetting] = False
    """Score the original tools' existing bundles instead of measuring the videos."""
    metric_cache_root: Annotated[Path | None, NotASetting] = None
    """The directory that contains bundles/, for --score-cached."""
    embedder: Annotated[str | None, NotASetting] = None
    """The hub id or directory of the DINOv2 model of the portable profile."""


def check_options(run_config: RunConfig, options: HarnessEvalOptions) -> None:
    """Raise `UsageError` if `run_config` or `options` sets an option that cannot have an effect."""
    weight_options = {
        "--weights-root": run_config.kit.weights_root,
        "--allow-unknown-weights": run_config.kit.allow_unknown_weights,
    }
    if options.score_cached:
        # --backend-config is accepted, because WorldFoundry documents it together with --score-cached.
        inference_options = weight_options | {
            "--judge": run_config.judges,
            **run_config.judge_config.get_ensemble_flags(),
            "--prompts": run_config.judge_config.prompts,
            "--program": run_config.kit.programs,
            "--embedder": options.embedder,
        }
        reject_options(inference_options, "--score-cached only reads existing bundles")
        return
    reject_options({"--metric-cache-root": options.metric_cache_root}, "bundles are read only with --score-cached")
    if run_config.profile == "official":
        reject_options({"--embedder": options.embedder}, "--profile official uses CLIP")
    else:
        reject_options(weight_options, "only --profile official uses the protocol's networks")
