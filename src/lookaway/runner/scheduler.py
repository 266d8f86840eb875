"""Execute cases: validate their clips, finish those that are fully cached, and run the others concurrently."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from copy import copy, replace
from functools import partial
from itertools import count

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.judges import CallBudget, JudgeClient, JudgeSpec, open_judge
from lookaway.runner.answer_cache import AnswerCache
from lookaway.runner.cases import Case, Execution, Outcome
from lookaway.runner.clip_info import ClipInfo, read_clip_info
from lookaway.runner.config import ExecutionConfig, JudgeConfig
from lookaway.runner.context import CaseContext
from lookaway.runner.measurement_cache import MeasurementCache, WorkerVideoError
from lookaway.runner.memory_planner import (
    WEIGHTS_MEMORY_FRACTION,
    CacheMissError,
    MemoryStage,
    ModelSet,
    sum_model_bytes,
)
from lookaway.runner.preflight import Preflight, describe_judges
from lookaway.runner.progress import Progress
from lookaway.runner.store import Store, StoreError
from lookaway.video import Clip, VideoError
from lookaway.workers import PoolConfig, WorkerPool, get_default_worker_count, open_worker_pool, run_blocking
from lookaway.workers.devices import GB, get_total_memory

type StaleVideoFinder = Callable[[Mapping[Clip, str]], Mapping[Clip, str]]
"""Takes the hash of each clip, and returns the reason for rejecting each clip that does not belong to its task."""

_GRACE_PERIOD_SECONDS = 30
"""How long judge calls that were already sent may take to finish after Ctrl-C."""


def execute_cases[T](
    cases: Sequence[Case[T]],
    config: ExecutionConfig,
    judge_config: JudgeConfig | None = None,
    progress: Progress | None = None,
    *,
    extra_clips: Sequence[Clip] = (),
    find_stale_videos: StaleVideoFinder = lambda hashes: {},
    dry_run: bool = False,
) -> Execution[T]:
    """Run `cases` on the workers that `config` describes, within the call limits of `judge_config`.

    `extra_clips` are validated although no case measures them. With `dry_run`, only cached results are used, and the
    remaining work is estimated. A failed case becomes an `Outcome` with a problem. Raises `LookawayError` for a failure
    that affects every case, such as an unusable judge or a full store.
    """
    scheduler = _Scheduler(cases, config, judge_config or JudgeConfig(), progress or Progress())
    scheduler.validate_clips(extra_clips, find_stale_videos)
    run_blocking(scheduler.run_cases(dry_run))
    return scheduler.execution


class _Scheduler[T]:
    def __init__(
        self, cases: Sequence[Case[T]], config: ExecutionConfig, judge_config: JudgeConfig, progress: Progress
    ) -> None:
        self._cases, self._config, self._judge_config, self._progress = cases, config, judge_config, progress
        self._store, self._budget = Store(), CallBudget(judge_config.max_calls)
        self._valid_clips: dict[Clip, ClipInfo] = {}
        self._clients: dict[JudgeSpec, JudgeClient] = {}
        self._measurements = MeasurementCache(self._store, self._write_entry)
        self._answers = AnswerCache(
            self._store,
            self._write_entry,
            self._clients,
            requires_probe=judge_config.probe,
            overwrite=judge_config.overwrite,
        )
        self.execution: Execution[T] = Execution()

    def validate_clips(self, extra_clips: Sequence[Clip], find_stale_videos: StaleVideoFinder) -> None:
        """Open every clip, and fail the cases that have an invalid one."""
        clips = list(dict.fromkeys([*(clip for case in self._cases for clip in case.clips), *extra_clips]))
        with ThreadPoolExecutor(get_default_worker_count()) as executor:
            results = dict(zip(clips, executor.map(partial(read_clip_info, store=self._store), clips), strict=True))
        hashes = {clip: info.sha256 for clip, info in results.items() if isinstance(info, ClipInfo)}
        results |= {clip: VideoError(clip.path, reason) for clip, reason in find_stale_videos(hashes).items()}
        self.execution.clips = results
        self._valid_clips = {clip: info for clip, info in results.items() if isinstance(info, ClipInfo)}
        for case in self._cases:
            if errors := tuple(error for clip in case.clips if isinstance(error := results[clip], VideoError)):
                self.execution.outcomes[case.id] = Outcome(problem="; ".join(map(str, errors)), video_errors=errors)
                for error in errors:
                    self._progress.notice(str(error))

    async def run_cases(self, dry_run: bool) -> None:
        """Give every case an outcome in `execution`."""
        async with AsyncExitStack() as stack:
            self._open_judges(stack)
            requested_sets = await self._finish_cached_cases()
            if pending_cases := self._list_pending_cases():
                self._store.check_writable()
            questions = [question for case in pending_cases for question in case.questions]
            preflight = Preflight(questions, self._clients, self._valid_clips, self._store)
            await preflight.check_judges(self._progress.notice)
            if dry_run:
                clip_infos = (self._valid_clips[clip] for case in pending_cases for clip in case.clips)
                frame_counts = {info.sha256: info.frame_count for info in clip_infos}
                work_counts = {"decodes": len(frame_counts), "frames": sum(frame_counts.values())}
                work_counts |= preflight.estimate_cost(self._judge_config.probe)
                self.execution.outcomes |= {case.id: Outcome() for case in pending_cases}
            else:
                # The pool is opened before the probe, so that an unreachable cluster costs no judge call.
                pool = await stack.enter_async_context(open_worker_pool(self._configure_pool(requested_sets)))
                if self._judge_config.probe:
                    self._answers.probe_statuses |= await preflight.probe_judges(self._progress.notice)
                work_counts = {"probe_calls": self._budget.calls}
                stage_count = await self._run_stages(pool, requested_sets)
                work_counts |= {
                    **self._measurements.counts,
                    "answers": self._answers.answer_count,
                    **self._budget.get_usage(),
                }
                work_counts |= {"stages": stage_count} if stage_count > 1 else {}
        self.execution.dry_run, self.execution.work = dry_run, {"cases": len(pending_cases), **work_counts}
        self.execution.blockers, self.execution.stop_reason = sorted(self._answers.blockers), self._budget.stop_reason

    def _open_judges(self, stack: AsyncExitStack) -> None:
        config, questions = self._judge_config, [question for case in self._cases for question in case.questions]
        for spec in dict.fromkeys(question.judge for question in questions):
            judge = open_judge(spec)
            stack.push_async_callback(judge.close)
            judge.set_device(config.device)
            self._clients[spec] = JudgeClient(judge, self._budget, config.concurrency, config.rpm)
        self.execution.judges = describe_judges(questions, self._clients)

    def _write_entry(self, key: str, value: BaseModel) -> None:
        try:
            self._store.put(key, value)
        except StoreError as error:
            # The error reaches the scheduler only after its case's other questions end, so stop the billed calls now.
            self._budget.stop(str(error))
            raise

    async def _finish_cached_cases(self) -> set[ModelSet]:
        """Run every case with cached results only, and return the sets of models that the unfinished cases need."""
        stage = MemoryStage(pool=None)
        context = CaseContext(self._valid_clips, self._measurements, self._answers, stage)
        for case in self._list_pending_cases():
            await self._run_case(case, context)
            await asyncio.sleep(0)  # Allows cancellation by Ctrl-C.
        return stage.deferred_sets

    def _configure_pool(self, requested_sets: set[ModelSet]) -> PoolConfig:
        config = self._config
        if not self._list_pending_cases():  # Everything was cached, so no cluster or GPU is needed.
            return PoolConfig()
        largest_bytes = max(map(sum_model_bytes, requested_sets), default=0)
        if largest_bytes and not config.workers and (config.executor, config.device) == ("local", "cpu"):
            memory_bytes = config.memory * GB if config.memory else get_total_memory("cpu")
            max_copy_count = max(1, int(WEIGHTS_MEMORY_FRACTION * memory_bytes / largest_bytes))
            return replace(config, workers=min(get_default_worker_count(), max_copy_count))
        return config

    async def _run_stages(self, pool: WorkerPool, requested_sets: set[ModelSet]) -> int:
        """Run the pending cases in as many stages as their models need, and return the number of stages."""
        config, judges = self._config, [client.judge for client in self._clients.values()]
        capacity_bytes, stalled_stage_count = math.inf, 0
        if any(requested_sets) or config.memory:
            device_type = config.device.partition(":")[0]
            memory_bytes = (
                config.memory * GB if config.memory else await pool.call_function(get_total_memory, device_type)
            )
            capacity_bytes = WEIGHTS_MEMORY_FRACTION * memory_bytes / pool.workers_per_device
            for judge in () if config.ray_address else judges:
                judge.configure_shared_device(device_type, pool.worker_count)
        for stage_number in count(1):
            stage = MemoryStage(pool, capacity_bytes, requested_sets)
            for judge in judges:
                if not stage.try_reserve(judge.get_required_models()):
                    judge.unload_model()
            finished_count = self._count_finished_work()
            await self._run_stage(pool, CaseContext(self._valid_clips, self._measurements, self._answers, stage))
            if not self._list_pending_cases():
                break
            stalled_stage_count = stalled_stage_count + 1 if finished_count == self._count_finished_work() else 0
            if stalled_stage_count > 1:  # A case needs more models at one time than fit, so the limit is removed.
                capacity_bytes = math.inf
            requested_sets = stage.deferred_sets
            model_names = ", ".join(sorted({model.name for models in requested_sets for model in models}))
            self._progress.notice(f"stage {stage_number + 1}: unloading models to free memory for {model_names}")
            await pool.stop_workers()
        return stage_number

    def _count_finished_work(self) -> int:
        return self._measurements.counts.total() + self._answers.answer_count + len(self.execution.outcomes)

    async def _run_stage(self, pool: WorkerPool, context: CaseContext) -> None:
        pending_cases = deque(self._list_pending_cases())

        async def consume_cases() -> None:
            while pending_cases:
                case = pending_cases.popleft()
                self._progress.update(len(self.execution.outcomes), len(self._cases))
                await self._run_case(case, context)
                self._progress.update(len(self.execution.outcomes), len(self._cases))

        async def abort_workers_when_budget_stops() -> None:
            await self._budget.stopped.wait()
            pool.abort_calls(str(self._budget.stop_reason))

        # Each running case holds its frames, so only enough cases run to keep the workers and judges busy.
        max_case_count = 2 * (pool.worker_count + self._judge_config.concurrency * len(self._clients))
        consumer_tasks = [asyncio.create_task(consume_cases()) for _ in range(min(len(pending_cases), max_case_count))]
        abort_task = asyncio.create_task(abort_workers_when_budget_stops())
        try:
            for consumer in asyncio.as_completed(consumer_tasks):
                await consumer
        except asyncio.CancelledError:
            pending_cases.clear()
            self._budget.stop("interrupted")
            if self._clients:
                await self._drain_requests(consumer_tasks)
            raise
        finally:
            for task in (abort_task, *consumer_tasks):
                task.cancel()
            await asyncio.gather(*consumer_tasks, return_exceptions=True)

    async def _drain_requests(self, consumer_tasks: Sequence[asyncio.Task[None]]) -> None:
        """Wait for the judge calls that were already sent, because they are billed."""
        _, running_tasks = await asyncio.wait(consumer_tasks, timeout=0.5)
        if running_tasks:
            try:
                self._progress.notice(
                    f"waiting up to {_GRACE_PERIOD_SECONDS} s for the answers that are paid for. "
                    "Press Ctrl-C again to exit immediately"
                )
            finally:  # Ctrl-C may have closed the pipe that notices are written to.
                await asyncio.wait(running_tasks, timeout=_GRACE_PERIOD_SECONDS)

    def _list_pending_cases(self) -> list[Case[T]]:
        """Return the cases without an outcome. Those with questions come first, so that judges start early."""
        pending_cases = [case for case in self._cases if case.id not in self.execution.outcomes]
        return sorted(pending_cases, key=lambda case: not case.questions)

    async def _run_case(self, case: Case[T], context: CaseContext) -> None:
        try:
            outcome = Outcome(await case.score(context))
        except CacheMissError:
            return
        except StoreError:
            raise
        except VideoError as error:
            # The copy has no traceback, which would keep the case's frames alive.
            video_errors = () if isinstance(error, WorkerVideoError) else (copy(error),)
            outcome = Outcome(problem=str(error), video_errors=video_errors)
        except LookawayError as error:
            outcome = Outcome(problem=str(error))
        except Exception as error:  # A bug in one case must not discard the results of the others.
            logging.getLogger("lookaway").debug("case %s failed", case.id, exc_info=True)
            outcome = Outcome(problem=f"unexpected {type(error).__name__}: {error}")
        self.execution.outcomes[case.id] = outcome
