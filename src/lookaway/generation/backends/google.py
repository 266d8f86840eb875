"""Google's video models: Veo on Vertex AI, and Gemini Omni with an API key."""

import base64
import os
import re
from collections.abc import Sequence
from typing import Any

import httpx2
from google import genai
from google.auth.exceptions import GoogleAuthError
from google.genai import types
from google.oauth2.credentials import Credentials

from lookaway.errors import LookawayError
from lookaway.generation.backends.base import BackendContext
from lookaway.generation.backends.hosted import HostedBackend, HostedConfig, JobFailedError

_TERMINAL_STATUSES = ("completed", "failed", "cancelled", "incomplete", "budget_exceeded", "requires_action")
"""An interaction with any other status, including a status that Google adds later, may still give a video."""


def _parse_version(model_id: str) -> tuple[int, int]:
    """Return the major and minor version in a name such as `veo-3.1-generate-001`, or (0, 0) if it has none."""
    match = re.search(r"(?:veo|omni)-([0-9]{1,3})(?:\.([0-9]{1,3}))?", model_id)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


class _GoogleBackend[Config: HostedConfig](HostedBackend[Config]):
    def is_unsent_error(self, error: BaseException) -> bool:
        return isinstance(error, GoogleAuthError) or super().is_unsent_error(error)

    def is_fatal_error(self, error: Exception) -> bool:
        # An exhausted daily quota has status 429, and an invalid API key has status 400.
        return super().is_fatal_error(error) or "perday" in str(error).lower() or "API key" in str(error)

    def _build_http_options(self, base_url: str | None, http_client: httpx2.Client) -> types.HttpOptions:
        return types.HttpOptions(
            base_url=base_url,
            httpx_client=http_client,
            timeout=max(1, int(self.request_timeout * 1000)),
            retry_options=types.HttpRetryOptions(attempts=1),  # The SDK would repeat a submission whose reply is lost.
        )


class VeoConfig(HostedConfig):
    """The keys of an entry with `provider: google_veo`."""

    operational_keys = HostedConfig.operational_keys | {"project", "location"}

    model_id: str = "veo-3.1-generate-001"
    project: str | None = None
    location: str | None = None

    @property
    def is_veo_2(self) -> bool:
        return _parse_version(self.model_id)[0] == 2

    def list_valid_durations(self) -> Sequence[int] | None:
        if _parse_version(self.model_id)[0] > 3:  # The durations of later versions are not known yet.
            return None
        return range(5, 9) if self.is_veo_2 else (4, 6, 8)


class VeoBackend(_GoogleBackend[VeoConfig]):
    """Veo on Vertex AI, with application default credentials."""

    config_type = VeoConfig

    def __init__(self, config: VeoConfig, context: BackendContext) -> None:
        if not (project := config.project or os.environ.get("GOOGLE_CLOUD_PROJECT")):
            raise LookawayError(
                "Veo runs on Vertex AI: add a project to its entry. With only an API key, use provider google_omni"
            )
        base_url = config.base_url or os.environ.get("GOOGLE_VERTEX_BASE_URL")
        if config.api_key_env and not base_url:
            raise LookawayError(
                f"api_key_env: {config.api_key_env} has no effect on Veo without base_url, "
                "because Vertex AI uses application default credentials"
            )
        super().__init__(config, context)
        self._client = genai.Client(
            vertexai=True,
            project=project,
            location=config.location or os.environ.get("GOOGLE_CLOUD_LOCATION") or "us-central1",
            # The default credentials are sent only to Google.
            credentials=Credentials(self.api_key or "none") if base_url else None,  # type: ignore[no-untyped-call]
            http_options=self._build_http_options(base_url, httpx2.Client()),
        )

    def submit_job(self, prompt: str, first_frame_png: bytes | None) -> str:
        image = types.Image(image_bytes=first_frame_png, mime_type="image/png") if first_frame_png else None
        operation = self._client.models.generate_videos(
            model=self.config.model_id,
            source=types.GenerateVideosSource(prompt=prompt, image=image),
            config=types.GenerateVideosConfig(
                number_of_videos=1,
                duration_seconds=self.config.seconds,
                aspect_ratio="16:9",
                resolution="720p",
                # Audio is on by default and doubles the price, and no suite uses it. Veo 2 has no audio.
                generate_audio=None if self.config.is_veo_2 else False,
            ),
        )
        return str(operation.name)

    def fetch_result(self, job_id: str) -> bytes | None:
        operation = self._client.operations.get(types.GenerateVideosOperation.model_validate({"name": job_id}))
        if not operation.done:
            return None
        response = operation.response or types.GenerateVideosResponse()
        for generated_video in response.generated_videos or ():
            if generated_video.video and generated_video.video.video_bytes:
                return generated_video.video.video_bytes
        raise JobFailedError(str(operation.error or response.rai_media_filtered_reasons or "the job gave no video"))


class OmniConfig(HostedConfig):
    """The keys of an entry with `provider: google_omni`."""

    model_id: str = "gemini-omni-1.2-flash"

    def list_valid_durations(self) -> Sequence[int] | None:
        version = _parse_version(self.model_id)
        if version > (1, 2):  # The durations of later versions are not known yet.
            return None
        return range(3, 16) if version == (1, 2) else range(3, 11)


class OmniBackend(_GoogleBackend[OmniConfig]):
    """Gemini Omni, through the Interactions API."""

    config_type = OmniConfig
    api_key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

    def __init__(self, config: OmniConfig, context: BackendContext) -> None:
        super().__init__(config, context)
        base_url = config.base_url or "https://generativelanguage.googleapis.com"

        def remove_key_for_other_hosts(request: httpx2.Request) -> None:
            if not str(request.url).startswith(f"{base_url.rstrip('/')}/"):  # Downloads are redirected.
                request.headers.pop("x-goog-api-key", None)

        http_client = httpx2.Client(follow_redirects=True, event_hooks={"request": [remove_key_for_other_hosts]})
        self._client = genai.Client(
            vertexai=False, api_key=self.api_key or "none", http_options=self._build_http_options(base_url, http_client)
        )

    def submit_job(self, prompt: str, first_frame_png: bytes | None) -> str:
        parts = [{"type": "text", "text": prompt}]
        if first_frame_png:
            image_data = base64.b64encode(first_frame_png).decode()
            parts.insert(0, {"type": "image", "data": image_data, "mime_type": "image/png"})
        request: dict[str, Any] = {
            "input": parts,
            "response_format": {"type": "video", "aspect_ratio": "16:9", "duration": f"{self.config.seconds}s"},
            # Without an explicit task, the model may treat the first frame as a reference image.
            "generation_config": {"video_config": {"task": "image_to_video" if first_frame_png else "text_to_video"}},
        }
        interaction: Any = self._client.interactions.create(model=self.config.model_id, background=True, **request)
        return str(interaction.id)

    def fetch_result(self, job_id: str) -> bytes | None:
        interaction: Any = self._client.interactions.get(job_id)
        if interaction.status not in _TERMINAL_STATUSES:
            return None
        if (video := interaction.output_video) and video.data:
            return base64.b64decode(video.data)
        if video and video.uri:
            return self._client.files.download(file=video.uri)
        cause = interaction.errors or interaction.output_text
        raise JobFailedError(f"the job is {interaction.status}, with no video: {cause}")
