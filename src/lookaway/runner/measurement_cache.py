"""Get measurements from the store, or compute the missing ones in a worker and store them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import hash_json
from lookaway.perception.measurement import Measurement, MeasurementFailure, Reading
from lookaway.perception.worker_task import MeasurementBatch, measure_clip
from lookaway.runner.clip_info import READER_VERSION
from lookaway.runner.memory_planner import CacheMissError, MemoryStage
from lookaway.runner.store import Store
from lookaway.video import Clip, VideoError
from lookaway.workers import WorkerLostError, WorkerPool


class WorkerVideoError(VideoError):
    """A worker timed out or died while it measured a video. The video itself may be valid."""


class MeasurementCache:
    """Computes each measurement of a run at most once. `write_entry` stores a reading under its key."""

    def __init__(self, store: Store, write_entry: Callable[[str, BaseModel], None]) -> None:
        self._store, self._write_entry = store, write_entry
        # Failures are never stored, but a later stage must not load a model only to fail again.
        self._failures: dict[tuple[Clip | None, str], MeasurementFailure | VideoError] = {}
        # Cases that measure the same content wait for each other, and the later ones then hit the cache.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.counts: Counter[str] = Counter(decodes=0, measurements=0)

    async def get_readings(
        self, clip: Clip | None, sha256: str, measurements: Sequence[Measurement[Any]], stage: MemoryStage
    ) -> dict[Measurement[Any], Reading | MeasurementFailure]:
        """Return the readings of `measurements` on `clip`, whose hash is `sha256`. `clip` is None for derivations.

        Raises `VideoError` if the clip cannot be measured, and `CacheMissError` if `stage` cannot compute a reading.
        """
        keys = {
            measurement: hash_json(["measurement", READER_VERSION, sha256, measurement.identity()])
            for measurement in measurements
        }
        async with self._locks[sha256]:
            readings: dict[Measurement[Any], Reading | MeasurementFailure] = {}
            for measurement, key in keys.items():
                entry = self._failures.get((clip, key)) or self._store.get(key, measurement.reading_type)
                if isinstance(entry, VideoError):
                    raise entry
                if entry is not None:
                    readings[measurement] = entry
            pending_keys = {
                measurement: key
                for measurement, key in keys.items()
                if measurement not in readings and stage.request_models(measurement.collect_weights())
            }
            if pending_keys and stage.pool:
                readings |= await self._compute_readings(stage.pool, clip, sha256, pending_keys)
        if len(readings) < len(keys):
            raise CacheMissError
        return readings

    async def _compute_readings(
        self, pool: WorkerPool, clip: Clip | None, sha256: str, keys: dict[Measurement[Any], str]
    ) -> dict[Measurement[Any], Reading | MeasurementFailure]:
        try:
            readings, load_count = await _measure_in_worker(pool, clip, sha256, list(keys))
        except VideoError as error:
            self._failures |= {(clip, key): copy(error) for key in keys.values()}
            raise
        self.counts["decodes"] += clip is not None
        if load_count:
            self.counts["loads"] += load_count
        for key, reading in zip(keys.values(), readings, strict=True):
            if isinstance(reading, MeasurementFailure):
                self._failures[clip, key] = reading
            else:
                self._write_entry(key, reading)
                self.counts["measurements"] += 1
        return dict(zip(keys, readings, strict=True))


async def _measure_in_worker(
    pool: WorkerPool, clip: Clip | None, sha256: str, measurements: Sequence[Measurement[Any]]
) -> MeasurementBatch:
    try:
        return await pool.call_function(measure_clip, clip, sha256, measurements)
    except TimeoutError:
        cause = f"not measured within {pool.config.timeout:g} s; increase --timeout"
    except WorkerLostError as error:
        cause = f"the worker measuring it {error.cause}"
    except LookawayError as error:
        if clip or pool.abort_reason:
            raise
        cause = str(error)
    if clip:
        raise WorkerVideoError(clip.path, cause)
    return [MeasurementFailure(f"{type(measurements[0]).__name__} failed: {cause}")], 0
