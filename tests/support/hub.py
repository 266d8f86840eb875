"""A Hugging Face Hub on loopback, which serves the files under one directory as every repository's."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "1c5fde9aed33c2659a620e244d0151b7741e237d"
_TEXT_SUFFIXES = (".json", ".md", ".txt", ".yaml")


class HubServer(ThreadingHTTPServer):
    """Serves `directory`. It also answers `/github/OWNER/NAME/COMMIT/PATH`, from `github_directory`."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.directory, self.github_directory = directory, directory / "absent"
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.main_commit = COMMIT
        self.requested_paths = []
        self.downloaded_files = []
        self.forbidden_files = set()

    def list_files(self):
        return [self.describe_file(path) for path in sorted(self.directory.rglob("*")) if path.is_file()]

    def describe_file(self, path):
        """Return the listing entry of `path`. As on the real hub, text is stored in Git and the rest in LFS."""
        content, name = path.read_bytes(), str(path.relative_to(self.directory))
        blob_id = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        entry = {"type": "file", "rfilename": name, "path": name, "size": len(content), "oid": blob_id}
        if not name.endswith(_TEXT_SUFFIXES):
            sha256 = hashlib.sha256(content).hexdigest()
            entry["lfs"] = {"sha256": sha256, "oid": sha256, "size": len(content), "pointerSize": 1}
        return entry


class _HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url_path = self.server, unquote(urlparse(self.path).path)
        server.requested_paths.append(url_path)
        if match := re.fullmatch(r"/github/[^/]+/[^/]+/[0-9a-f]{40}/(.+)", url_path):
            path = server.github_directory / match[1]
            return self.send_body(200, path.read_bytes()) if path.is_file() else self.send_body(404)
        if match := re.fullmatch(r"(?:/datasets)?/[^/]+/[^/]+/resolve/([^/]+)/(.+)", url_path):
            return self.send_repository_file(*match.groups())
        entries = server.list_files()
        payload = entries if "/tree/" in url_path else {"id": "a/b", "sha": server.main_commit, "siblings": entries}
        return self.send_body(200 if entries else 403, json.dumps(payload).encode())

    do_HEAD = do_GET  # noqa: N815

    def send_repository_file(self, revision, name):
        if name in self.server.forbidden_files:
            return self.send_body(403)
        entry = self.server.describe_file(path := self.server.directory / name)
        if self.command == "GET":
            self.server.downloaded_files.append(name)
        commit = self.server.main_commit if revision == "main" else revision
        return self.send_body(200, path.read_bytes(), {"X-Repo-Commit": commit, "ETag": entry.get("lfs", entry)["oid"]})

    def send_body(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(directory, monkeypatch, cache_directory):
    """Yield a running `HubServer`. This process and its children use it, with `cache_directory` as the hub's cache."""
    from huggingface_hub import constants, hf_api

    with HubServer(directory) as server:
        settings = {
            "HF_HUB_CACHE": str(cache_directory),
            "HF_HUB_ETAG_TIMEOUT": 60,
            "HF_HUB_DISABLE_UPDATE_CHECK": True,  # The `hf` program would ask PyPI.
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("LOOKAWAY_GITHUB_URL", f"{server.url}/github")
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
