"""Get judges' answers from the store, or request the missing ones and store them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Literal, cast

from pydantic import BaseModel

from lookaway.files import hash_json
from lookaway.judges import CouldNotJudgeError, JudgeClient, JudgeSpec, Question, VideoPart
from lookaway.judges.reply_parsing import UnreadableReplyError
from lookaway.runner.memory_planner import CacheMissError, MemoryStage
from lookaway.runner.store import Store

ProbeStatus = Literal["probed", "weak", "unprobed"]
PROBE_WARNINGS = {
    "weak": "is a weak judge: it misread the probe's plain colours, although they reached it in order",
    "unprobed": "was not probed (--no-probe), so its frames may never have arrived",
}


class StoredAnswer[Answer: BaseModel](BaseModel):
    """A judge's answer, as the store holds it."""

    answer: Answer
    reply: str
    trust: ProbeStatus
    """The judge's probe status when it answered."""
    caveat: str | None = None


class AnswerCache:
    """Requests each answer at most once. `write_entry` stores an answer under its key.

    With `requires_probe`, answers that were given without a probe are not reused, because the judge may not have seen
    the frames. With `overwrite`, no answer from an earlier run is reused.
    """

    def __init__(
        self,
        store: Store,
        write_entry: Callable[[str, BaseModel], None],
        clients: Mapping[JudgeSpec, JudgeClient],
        *,
        requires_probe: bool,
        overwrite: bool,
    ) -> None:
        self._store, self._write_entry, self.clients = store, write_entry, clients
        self._requires_probe, self._overwrite = requires_probe, overwrite
        self._requested_keys: set[str] = set()
        # Failures are never stored, but a later stage must not repeat a billed question that got no answer.
        self._failures: dict[str, tuple[MemoryStage, CouldNotJudgeError]] = {}
        # Cases that ask the same question wait for each other, and the later ones then hit the cache.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.probe_statuses: dict[JudgeSpec, ProbeStatus] = {}
        self.blockers: set[str] = set()
        self.answer_count = 0
        """The number of answers that this run has requested and received."""

    async def get_answer[Answer: BaseModel](
        self, spec: JudgeSpec, question: Question[Answer], stage: MemoryStage
    ) -> Answer:
        """Return the answer of the judge `spec` to `question`.

        Raises `CouldNotJudgeError` if the judge gives none, and `CacheMissError` if `stage` cannot request it.
        """
        judge, question = self.clients[spec].judge, question.limit_images(spec.max_frames)
        identity = judge.identity()
        video_settings = (
            judge.get_video_settings() if any(isinstance(part, VideoPart) for part in question.parts) else None
        )
        key = hash_json(["answer", identity, video_settings, question.get_cache_identity()])
        async with self._locks[key]:
            entry = self._load_entry(key, question) or await self._request_answer(key, spec, question, stage)
        caveat = entry.caveat if entry.caveat and judge.is_protocol_deviation(entry.caveat) else None
        warnings = filter(None, (PROBE_WARNINGS.get(entry.trust), caveat))
        self.blockers.update(f"{identity['name']} {warning}" for warning in warnings)
        return cast(Answer, entry.answer)

    async def _request_answer(
        self, key: str, spec: JudgeSpec, question: Question[Any], stage: MemoryStage
    ) -> StoredAnswer[Any]:
        client = self.clients[spec]
        if key in self._failures and self._failures[key][0] is not stage:
            raise self._failures[key][1]
        if not stage.request_models(client.judge.get_required_models()):
            raise CacheMissError
        try:
            answer, completion = await client.ask(question)
        except CouldNotJudgeError as error:
            self._failures[key] = stage, copy(error)  # The copy has no traceback, which would keep the frames alive.
            raise
        # Another run may have asked the same question meanwhile. Its answer is used, so that their scores are equal.
        if (entry := self._load_entry(key, question)) is None:
            entry = _get_entry_type(question)(
                answer=answer,
                reply=completion.text.encode(errors="replace").decode(),
                trust=self.probe_statuses[spec] if self._requires_probe else "unprobed",
                caveat=completion.caveat,
            )
            self._write_entry(key, entry)
            await asyncio.to_thread(self._store.sync_entry, key)
        self._requested_keys.add(key)
        self.answer_count += 1
        return entry

    def _load_entry(self, key: str, question: Question[Any]) -> StoredAnswer[Any] | None:
        """Return the entry at `key` with its answer parsed again from its reply, or None if it must be requested."""
        if self._overwrite and key not in self._requested_keys:
            return None
        entry = self._store.get(key, _get_entry_type(question))
        if entry is None or (entry.trust == "unprobed" and self._requires_probe):
            return None
        try:  # Release 0.2.0 could store a draft from the reply as its answer.
            return entry.model_copy(update={"answer": question.parse_answer(entry.reply)})
        except UnreadableReplyError:
            return None


def _get_entry_type(question: Question[Any]) -> type[StoredAnswer[Any]]:
    return StoredAnswer[question.answer_type]  # type: ignore[name-defined]
