"""`gemini:` judges, which accept video natively."""

import asyncio
import io
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types

from lookaway.judges.hosted import MALFORMED_RESPONSE_ERRORS, HostedJudge
from lookaway.judges.judge import (
    BLOCKED,
    CUT_OFF,
    Completion,
    CouldNotJudgeError,
    JudgeSpec,
    JudgeUnusableError,
    TryAgainError,
)
from lookaway.judges.request import Image, MessagePart, Request, VideoPart

MAX_INLINE_BYTES = 14 * 2**20
"""The maximum size of one request's inline media. In base64 it stays below Google's lowest stated limit, 20 MB."""
MAX_IDLE_UPLOADS = 32
"""The number of unused uploads retained for later questions. Older ones are deleted to respect the storage quota."""

_FINISH_REASONS = {"STOP": None, "MAX_TOKENS": CUT_OFF, "CONTINUATION": CUT_OFF}


class GeminiJudge(HostedJudge):
    """Uses `generateContent`, and the Files API for videos that are too large to send inline."""

    official_url, url_variable = "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    forms = ("video", "frames")
    unsupported_options = ("wire_api",)

    def __init__(self, spec: JudgeSpec) -> None:
        super().__init__(spec)
        if self.form == "video":
            self.fps = spec.fps or 1  # The service's default is sent explicitly, in case it changes.
        self._uploads: dict[str, types.File] = {}
        self._upload_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reference_counts = Counter[str]()
        self._remote_file_names: set[str] = set()

    def get_video_settings(self) -> dict[str, Any]:
        return super().get_video_settings() | {"media_processing": "STATIC"}

    def estimate_image_tokens(self, width: int, height: int, *, in_video: bool) -> int:
        return 280 if in_video else 1120

    @cached_property
    def _client(self) -> genai.Client:
        options = types.HttpOptions(
            base_url=self.url.removesuffix("/v1"),
            api_version="v1",
            timeout=max(1, int(min(self.spec.timeout, 1e6) * 1000)),
            httpx_async_client=self.http_client,
        )
        return genai.Client(vertexai=False, api_key=self.api_key, http_options=options)

    async def check(self) -> None:
        try:
            with self._translate_sdk_errors():
                async with asyncio.timeout(self.check_timeout):
                    await self._client.aio.models.get(model=self.spec.model)
        except TimeoutError:
            return  # An overloaded server may still answer questions.
        except CouldNotJudgeError as error:
            # A compatible server does not have to implement the models endpoint.
            is_fatal = isinstance(error, JudgeUnusableError) and (self.is_official_url or " key" in str(error))
            if is_fatal or str(error) == str(self.build_connection_error(timed_out=False)):
                raise JudgeUnusableError(str(error)) from None

    async def complete(self, request: Request) -> Completion:
        media = [part for turn in request.turns for part in turn.parts if not isinstance(part, str)]
        is_inline = sum([len(await part.read()) for part in media]) <= MAX_INLINE_BYTES
        video_hashes = [part.sha256 for part in media if isinstance(part, VideoPart)]
        config = types.GenerateContentConfig(
            system_instruction=request.system or None,
            response_mime_type="application/json" if request.schema else None,
            response_json_schema=request.schema,
            max_output_tokens=None if self.user_token_limit else request.max_tokens,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,  # Otherwise the SDK makes an unbounded number of uncounted, billed calls.
            http_options=types.HttpOptions(extra_body=dict(self.spec.extra_body)) if self.spec.extra_body else None,
        )
        self._reference_counts.update(video_hashes)
        try:
            with self._translate_sdk_errors():
                contents: Any = [
                    types.Content(
                        role="user" if turn.role == "user" else "model",
                        parts=[await self._build_part(part, is_inline, request.fps or self.fps) for part in turn.parts],
                    )
                    for turn in request.turns
                ]
                response = await self._client.aio.models.generate_content(
                    model=self.spec.model, contents=contents, config=config
                )
                return self._parse_response(response)
        finally:
            self._reference_counts.subtract(video_hashes)

    async def close(self) -> None:
        await asyncio.gather(*map(self._delete_file, self._remote_file_names))
        await super().close()

    def _parse_response(self, response: types.GenerateContentResponse) -> Completion:
        if not response.candidates and not (response.prompt_feedback and response.prompt_feedback.block_reason):
            raise self.build_malformed_response_error()
        # A blocked reply also has HTTP status 200. Of the many finish reasons, only STOP indicates an answer.
        finish_reason = response.candidates[0].finish_reason if response.candidates else None
        if finish_reason == types.FinishReason.PUP_LIMITED_DISABLED:
            raise JudgeUnusableError(f"{self.spec.name}: Google has limited this account under its use policy")
        usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
        output_tokens = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        failure_reason = _FINISH_REASONS.get(finish_reason or "", BLOCKED)
        return Completion(self.redact_key(response.text or ""), usage.prompt_token_count, output_tokens, failure_reason)

    async def _build_part(self, part: MessagePart, is_inline: bool, fps: float | None) -> types.Part:
        if isinstance(part, str):
            return types.Part(text=part)
        if isinstance(part, Image):
            return types.Part.from_bytes(data=part.data, mime_type=part.mime)
        if is_inline:
            video = types.Part.from_bytes(data=await part.read(), mime_type=part.mime)
        else:
            video = types.Part.from_uri(file_uri=str((await self._get_or_upload(part)).uri), mime_type=part.mime)
        # Without static processing the model selects the frames itself and ignores `fps`.
        video.video_metadata, video.media_processing = types.VideoMetadata(fps=fps), types.MediaProcessing.STATIC
        return video

    async def _get_or_upload(self, video: VideoPart) -> types.File:
        async with self._upload_locks[video.sha256]:
            if video.sha256 not in self._uploads:
                await self._delete_idle_uploads()
                # A client-side name allows deletion even if the upload's response is lost or the run is interrupted.
                requested_name = f"files/{uuid.uuid4()}"
                self._remote_file_names.add(requested_name)
                file = self._uploads[video.sha256] = await self._client.aio.files.upload(
                    file=io.BytesIO(await video.read()), config={"mime_type": video.mime, "name": requested_name}
                )
                self._remote_file_names.remove(requested_name)
                self._remote_file_names.add(str(file.name))
            file = await self._wait_until_processed(video.sha256)
        if file.state == types.FileState.FAILED:
            raise CouldNotJudgeError(f"{self.spec.name} could not process the uploaded video")
        return file

    async def _wait_until_processed(self, sha256: str) -> types.File:
        poll_interval, file = 0.1, self._uploads[sha256]
        try:
            async with asyncio.timeout(self.spec.timeout):
                while file.state == types.FileState.PROCESSING:
                    await asyncio.sleep(poll_interval := min(2 * poll_interval, 2))
                    file = self._uploads[sha256] = await self._client.aio.files.get(name=str(file.name))
        except TimeoutError:
            message = f"{self.spec.name}: the upload was not ready within {self.spec.timeout:g} s"
            raise CouldNotJudgeError(message) from None
        return file

    async def _delete_idle_uploads(self) -> None:
        idle_hashes = [sha256 for sha256 in self._uploads if not self._reference_counts[sha256]]
        for sha256 in idle_hashes[:-MAX_IDLE_UPLOADS]:
            # Another request may have started to use the upload during an earlier deletion.
            if not self._reference_counts[sha256] and (file := self._uploads.pop(sha256, None)):
                await self._delete_file(str(file.name))

    async def _delete_file(self, name: str) -> None:
        # A failed deletion is ignored, because uploads expire after two days.
        with suppress(CouldNotJudgeError, TimeoutError), self._translate_sdk_errors():
            async with asyncio.timeout(self.check_timeout):
                await self._client.aio.files.delete(name=name)
        self._remote_file_names.discard(name)

    @contextmanager
    def _translate_sdk_errors(self) -> Iterator[None]:
        """Re-raise an SDK or transport error from the block as a `CouldNotJudgeError`."""
        try:
            yield
        except errors.APIError as error:
            if expired_match := error.code == 403 and re.search(r"access the File ([\w-]+)", str(error.message)):
                name = f"files/{expired_match[1]}"
                self._uploads = {sha256: file for sha256, file in self._uploads.items() if file.name != name}
                raise TryAgainError(f"{self.spec.name}: an uploaded video has expired", 0) from None
            # The service rounds a delay in whole seconds down.
            match = re.search(r"'retryDelay': '(\d+(\.\d+)?)s'", str(error.details))
            retry_delay = float(match[1]) + (0 if match[2] else 1) if match else None
            headers = getattr(error.response, "headers", {})
            raise self.build_http_error(error.code, error.details, headers, retry_delay) from None
        except httpx2.HTTPError as error:
            raise self.build_connection_error(timed_out=isinstance(error, httpx2.TimeoutException)) from None
        except MALFORMED_RESPONSE_ERRORS:
            raise self.build_malformed_response_error() from None
