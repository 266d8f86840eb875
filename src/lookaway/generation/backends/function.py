"""A model that is a Python function."""

import pickle
import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from lookaway.errors import UsageError
from lookaway.generation.backends.base import BackendContext, SequentialBackend
from lookaway.generation.backends.function_caller import FunctionCaller
from lookaway.generation.backends.function_process import FunctionProcess
from lookaway.generation.backends.interruption import MainThreadInterrupter
from lookaway.generation.config import LocalModelConfig, PositiveNumber
from lookaway.generation.fingerprint import describe_callable
from lookaway.generation.identity import hash_input_file
from lookaway.generation.progress_monitor import ProgressMonitor
from lookaway.generation.work_item import GenerationWorkItem
from lookaway.runner.generation_tasks import GenerationTask


class FunctionConfig(LocalModelConfig):
    """The keys of an entry with `type: python`."""

    function: str | Callable[..., Any]
    """`MODULE:NAME` or `FILE.py:NAME`, or the function itself if it was passed to `lookaway.generate`."""
    fps: PositiveNumber | None = None
    """The frame rate of the frames that the function returns. It replaces the rate that a suite requests."""

    def describe_model(self) -> dict[str, object]:
        if callable(self.function):
            return super().describe_model() | {"function": describe_callable(self.function)}
        module_name = self.function.rpartition(":")[0]
        stem = module_name.replace(".", "/")
        candidates = [module_name] if module_name.endswith(".py") else [f"{stem}/__init__.py", f"{stem}.py"]
        source_path = next((path for name in candidates if (path := self.repo_path / name).is_file()), None)
        return super().describe_model() | {"the function's source file": source_path and hash_input_file(source_path)}


class FunctionBackend(SequentialBackend[FunctionConfig]):
    """Calls `function(prompt, image, camera_control, output)` in a child process, which keeps it loaded."""

    config_type = FunctionConfig

    def __init__(self, config: FunctionConfig, context: BackendContext) -> None:
        super().__init__(config, context)
        if (config.n_gpu or config.gpu_per_task) and not context.is_ray_worker:
            raise UsageError("n_gpu and gpu_per_task have no effect on a Python function without --executor ray")
        self._process = self._start_process()

    def check_task(self, task: GenerationTask) -> None:
        if task.required_inputs:
            self._send_request("check_task", task, items=())

    def generate_video(self, item: GenerationWorkItem) -> None:
        self._send_request("generate_video", item, items=[item])

    def close(self) -> None:
        self._process.close()

    def _send_request(self, method_name: str, argument: object, items: Sequence[GenerationWorkItem]) -> None:
        if not self._process.is_running:
            self._process.close()
            self._process = self._start_process()
        monitor = ProgressMonitor("the function", self.timeout, items)
        self._process.send_request(method_name, pickle.dumps((argument,)), monitor)

    def _start_process(self) -> FunctionProcess:
        config, process = self.config, FunctionProcess()
        # A callable reaches this back end only on Ray, whose cloudpickle can serialise a notebook's functions.
        serialiser = import_module("ray.cloudpickle") if callable(config.function) else pickle
        try:
            arguments = serialiser.dumps((config.function, config.repo_path, config.fps))
            process.send_request("load", arguments, ProgressMonitor("the function's module", self.timeout, ()))
        except BaseException:
            process.close()
            raise
        return process


class CallableBackend(SequentialBackend[FunctionConfig]):
    """Calls a function that was passed to `lookaway.generate`, in the caller's process and thread."""

    config_type = FunctionConfig

    def __init__(self, config: FunctionConfig, context: BackendContext) -> None:
        super().__init__(config, context)
        self._caller = FunctionCaller(config.function, config.repo_path, config.fps)
        self._interrupter = MainThreadInterrupter() if threading.current_thread() is threading.main_thread() else None
        if config.timeout and not self._interrupter:
            raise UsageError(
                "timeout has no effect outside the main thread; name the function in a models.yaml instead"
            )

    def check_task(self, task: GenerationTask) -> None:
        self._caller.check_task(task)

    def generate_video(self, item: GenerationWorkItem) -> None:
        if self._interrupter is None:
            return self._caller.generate_video(item)
        with self._interrupter.enforce_timeout(ProgressMonitor("the function", self.timeout, [item])):
            return self._caller.generate_video(item)
