"""A complete plug-in for a hosted video model, as another package would write it."""

import base64

import httpx2

from lookaway.generation.backends.hosted import HostedBackend, HostedConfig, JobFailedError


class AcmeConfig(HostedConfig):
    model_id: str = "acme-1"
    guidance: float = 5


class AcmeBackend(HostedBackend[AcmeConfig]):
    config_type = AcmeConfig
    api_key_variables = ("ACME_API_KEY",)

    def submit_job(self, prompt, first_frame_png):
        body = self.config.model_dump(include={"model_id", "seconds", "guidance"})
        body |= {"prompt": prompt, "image": first_frame_png and base64.b64encode(first_frame_png).decode()}
        return self._send_request("POST", "/jobs", json=body)["id"]

    def fetch_result(self, job_id):
        job = self._send_request("GET", f"/jobs/{job_id}")
        if job["status"] == "failed":
            raise JobFailedError(job["reason"])
        return base64.b64decode(job["video"]) if job["status"] == "done" else None

    def _send_request(self, method, path, **options):
        headers = {"X-Api-Key": self.api_key}
        url = f"{self.config.base_url}{path}"
        response = httpx2.request(method, url, headers=headers, timeout=self.request_timeout, **options)
        return response.raise_for_status().json()
