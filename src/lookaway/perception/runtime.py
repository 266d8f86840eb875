"""The state that a worker process holds between videos: loaded models, inference batches and external programs."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lookaway.errors import LookawayError
from lookaway.weights import Weights, disable_hub_kernels

_THREAD_NAME = "inference"


@dataclass(frozen=True)
class BatchedInference[T]:
    """Runs `infer(weights, stacked_inputs, *settings)`, which returns one result per input, on batches.

    Equal instances share their batches.
    """

    infer: Callable[..., Sequence[T]]
    weights: Weights
    batch_size: int
    settings: tuple[Hashable, ...] = ()
    first_batch_size: int | None = None
    """The size of a video's first batch, if it is smaller than `batch_size`."""

    def __call__(self, image: NDArray[np.uint8]) -> Callable[[], T]:
        """Queue `image`, and return a function that waits for its result. Call that function as late as possible."""
        return get_runtime().queue_image(self, image)


@dataclass
class _Batch[T]:
    inference: BatchedInference[T]
    image_shape: tuple[int, ...]
    images: list[NDArray[np.uint8]] = field(default_factory=list)
    results: Future[Sequence[T]] | None = None


class InferenceRuntime:
    """Loads each model and starts each external program once, and runs batches while the next frames are decoded."""

    def __init__(self) -> None:
        self.load_counts: Counter[str] = Counter()
        """The number of times that each model was loaded or each program was started, by name."""
        self._models: dict[Hashable, object] = {}
        self._programs: dict[Weights, ExitStack] = {}
        self._executor = ThreadPoolExecutor(1, _THREAD_NAME)
        self._running_batch: Future[Any] | None = None
        self._open_batches: dict[Hashable, _Batch[Any]] = {}
        self._inferences_used_in_process: set[BatchedInference[Any]] = set()
        self._inferences_used_in_video: set[BatchedInference[Any]] = set()

    def get_model[T](self, load: Callable[..., T], weights: Weights, *arguments: Hashable) -> T:
        """Return the cached result of `load(weights, *arguments)`.

        Raises:
            LookawayError: The weights cannot be loaded. The failure is cached too, because a load can take minutes.
        """
        key = (load, weights, arguments)
        if key not in self._models:
            self._models[key] = self._try_load_model(partial(load, weights, *arguments), weights)
        if isinstance(model := self._models[key], LookawayError):
            raise LookawayError(*model.args)
        return cast(T, model)

    def queue_image[T](self, inference: BatchedInference[T], image: NDArray[np.uint8]) -> Callable[[], T]:
        """Add `image` to the open batch of `inference`, and return a function that waits for its result."""
        batch = self._open_batches.setdefault((inference, image.shape), _Batch(inference, image.shape))
        index = len(batch.images)
        batch.images.append(image)
        is_full_first_batch = (
            len(batch.images) == inference.first_batch_size and inference not in self._inferences_used_in_video
        )
        if is_full_first_batch or len(batch.images) == inference.batch_size:
            self._inferences_used_in_video.add(inference)
            self._submit_batch_once(batch)
        return lambda: self._submit_batch_once(batch).result()[index]

    def start_video(self) -> None:
        """Discard the unsubmitted batches of the previous video."""
        self._open_batches.clear()
        self._inferences_used_in_video.clear()

    def get_program_process[T: ExitStack](self, program: Weights, start_process: Callable[[], T]) -> T:
        """Return the process of the external `program`, calling `start_process` if it is not running."""
        if program not in self._programs:
            self._programs[program] = start_process()
            self.load_counts[program.name] += 1
        return cast(T, self._programs[program])

    def stop_program(self, program: Weights) -> None:
        """Stop the running process of `program`."""
        self._programs.pop(program).close()

    def close(self) -> None:
        """Stop the external programs and the inference thread, and release the models."""
        for program in list(self._programs):
            self.stop_program(program)
        self._executor.shutdown()
        self._models.clear()

    def _try_load_model(self, load: Callable[[], object], weights: Weights) -> object:
        import torch

        # One thread makes the results independent of the worker count, and avoids contention for cores.
        torch.set_num_threads(1)
        # No batch may run during a load, because transformers temporarily changes PyTorch's process-wide defaults.
        if not threading.current_thread().name.startswith(_THREAD_NAME):
            self._wait_for_running_batch()
        try:
            with torch.inference_mode(False), disable_hub_kernels():
                model = load()
        except Exception as error:  # A file of the wrong format raises many exception types.
            cause = " ".join(str(error).split())[:300]
            return LookawayError(f"{weights.path} does not load as {weights.name}: {cause}")
        self.load_counts[weights.name] += 1
        return model

    def _submit_batch_once[T](self, batch: _Batch[T]) -> Future[Sequence[T]]:
        if batch.results is None:
            inference = batch.inference
            self._open_batches.pop((inference, batch.image_shape), None)
            # GPU kernels depend on the batch size, so pad the batch: a frame's value must not depend on other frames.
            padding_count = inference.batch_size - len(batch.images) if inference.weights.on_gpu else 0
            stacked_images, batch.images = np.stack(batch.images + batch.images[-1:] * padding_count), []
            self._wait_for_running_batch()  # Only one batch runs at a time, so memory does not grow with the video.
            batch.results = self._running_batch = self._executor.submit(_run_batch, inference, stacked_images)
            if inference not in self._inferences_used_in_process:  # Its first batch may load the model.
                self._wait_for_running_batch()
                self._inferences_used_in_process.add(inference)
        return batch.results

    def _wait_for_running_batch(self) -> None:
        if self._running_batch is not None:
            wait([self._running_batch])


@cache
def get_runtime() -> InferenceRuntime:
    """Return the runtime of this process, creating it on first use."""
    return InferenceRuntime()


def cache_model[T](load: Callable[..., T]) -> Callable[..., T]:
    """Decorate `load`, which builds a model from the `Weights` in its first argument, so that it runs once per worker.

    The decorated function raises `LookawayError` if the weights cannot be loaded.
    """

    @wraps(load)
    def get_model(weights: Weights, *arguments: Hashable) -> T:
        return get_runtime().get_model(load, weights, *arguments)

    return get_model


def _run_batch[T](inference: BatchedInference[T], stacked_images: NDArray[np.uint8]) -> Sequence[T]:
    import torch

    with torch.inference_mode():
        return inference.infer(inference.weights, stacked_images, *inference.settings)
