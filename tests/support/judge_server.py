"""A loopback server that implements the APIs of OpenAI (chat completions and responses), Anthropic and Gemini."""

import base64
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from lookaway import JudgeSpec

SERVICES = ["openai", "responses", "anthropic", "gemini"]
ENDLESS_BODY = object()
"""A response body that sends whitespace until the client disconnects."""


@dataclass
class HttpResponse:
    """An HTTP response that the server sends unchanged."""

    status: int
    body: object = "error"
    headers: dict = field(default_factory=dict)


class ScriptedCompletion(NamedTuple):
    """The text of a completion and its input token count. A count of None omits the usage."""

    text: str
    tokens: int | None = 100


class ReceivedMedia(NamedTuple):
    """An image or video that the server received, and the sampling rate requested for it."""

    kind: str
    data: bytes
    fps: float | None = None


def build_schema_instance(schema, root=None, level=1):
    """Return a valid instance of the JSON `schema`. An enumeration takes the value `level` if it has it."""
    root = root or schema
    if "$ref" in schema:
        return build_schema_instance(root["$defs"][schema["$ref"].rpartition("/")[2]], root, level)
    if "enum" in schema:
        return level if level in schema["enum"] else schema["enum"][0]
    if schema["type"] == "object":
        return {name: build_schema_instance(subschema, root, level) for name, subschema in schema["properties"].items()}
    return {"array": ["c01"], "string": "something", "integer": 7, "boolean": True}[schema["type"]]


def get_schema(body):
    """Return the JSON schema in a request `body` of any of the APIs, or None."""
    output_config = body.get("text", body.get("output_config", {}))
    if response_format := body.get("response_format", {}).get("json_schema") or output_config.get("format"):
        return response_format.get("schema")
    return body.get("generationConfig", {}).get("responseJsonSchema")


def _decode_base64(text):
    return base64.urlsafe_b64decode(text.rpartition(",")[2])


class JudgeServer(ThreadingHTTPServer):
    """Replies with the items of `script`, and then with `respond(body)`.

    A reply is a string, a `ScriptedCompletion` or an `HttpResponse`.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _JudgeRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.received_headers = [], [], []
        self.respond = lambda body: json.dumps(build_schema_instance(get_schema(body)))
        self.models_response = HttpResponse(200, {"object": "list", "data": []})
        self.accepts_file_names, self.on_upload = False, lambda: None
        self.files, self.upload_count, self.file_states = {}, 0, ["PROCESSING", "ACTIVE"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Ignore the error, because tests disconnect clients deliberately."""

    def build_spec(self, service="openai", model="judge", **settings):
        """Return the `JudgeSpec` of `model` on this server. `service` is one of `SERVICES`."""
        if service == "responses":
            service, settings["wire_api"] = "openai", "responses"
        return JudgeSpec(f"{service}:{model}", **{"base_url": self.url} | settings)

    def parse_messages(self, body):
        """Return the messages of a request `body` in any of the APIs, as lists of strings and `ReceivedMedia`."""
        messages = body.get("messages") or body.get("input") or body["contents"]
        fps = body.get("media_io_kwargs", {}).get("video", {}).get("fps")
        contents = [message.get("content", message.get("parts")) for message in messages]
        return [
            [parts] if isinstance(parts, str) else [self._parse_part(part, fps) for part in parts] for parts in contents
        ]

    def count_images(self, body):
        """Return the number of images in a request `body`."""
        return sum(
            isinstance(part, ReceivedMedia) and part.kind == "image"
            for parts in self.parse_messages(body)
            for part in parts
        )

    def _parse_part(self, part, fps):
        fps = part.get("videoMetadata", {}).get("fps", fps)
        match part:
            case {"text": text}:
                return text
            case {"image_url": {"url": data}} | {"image_url": data} | {"source": {"data": data}}:
                return ReceivedMedia("image", _decode_base64(data))
            case {"video_url": {"url": data}} | {"input_video": {"data": data}}:
                return ReceivedMedia("video", _decode_base64(data), fps)
            case {"inlineData": {"data": data, "mime_type": mime} | {"data": data, "mimeType": mime}}:
                return ReceivedMedia(mime.partition("/")[0], _decode_base64(data), fps)
            case {"fileData": {"file_uri": name} | {"fileUri": name}}:
                return ReceivedMedia("video", self.files[name], fps)


def _build_completion_body(path, text, input_tokens):
    usage_key = "usage"
    if path.endswith("/responses"):
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        body = {"status": "completed", "output": [message]}
        usage = {"input_tokens": input_tokens, "output_tokens": 10}
    elif path.endswith("/messages"):
        body = {"stop_reason": "end_turn", "content": [{"type": "text", "text": text}]}
        usage = {"input_tokens": (input_tokens or 0) - 5, "cache_read_input_tokens": 5, "output_tokens": 10}
    elif path.endswith(":generateContent"):
        body = {"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [{"text": text}]}}]}
        usage_key, usage = "usageMetadata", {"promptTokenCount": input_tokens, "candidatesTokenCount": 10}
    else:
        body = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": text}}]}
        usage = {"prompt_tokens": input_tokens, "completion_tokens": 10}
    return body | ({usage_key: usage} if input_tokens else {})


class _JudgeRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_request(self):
        self.server.received_headers.append({name.lower(): value for name, value in self.headers.items()})
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def describe_file(self, name):
        states = self.server.file_states
        return {"name": name, "uri": name, "state": states.pop(0) if len(states) > 1 else states[0]}

    def do_GET(self):
        self.read_request()
        if "/files/" in self.path:
            return self.write_response(HttpResponse(200, self.describe_file(self.path.removeprefix("/v1/"))))
        return self.write_response(self.server.models_response)

    def do_DELETE(self):
        self.read_request()
        self.server.files.pop(self.path.removeprefix("/v1/"), None)
        self.write_response(HttpResponse(200, {}))

    def do_POST(self):
        data, server = self.read_request(), self.server
        if self.path.startswith("/upload/"):
            server.upload_count += 1
            name = json.loads(data)["file"]["name"] if server.accepts_file_names else f"files/f{server.upload_count}"
            return self.write_response(HttpResponse(200, {}, {"x-goog-upload-url": f"{server.url}/{name}"}))
        if "/files/" in self.path:
            name = self.path.removeprefix("/v1/")
            server.files[name] = server.files.get(name, b"") + data
            server.on_upload()
            status = "final" if "finalize" in self.headers["X-Goog-Upload-Command"] else "active"
            return self.write_response(
                HttpResponse(200, {"file": self.describe_file(name)}, {"x-goog-upload-status": status})
            )
        if not self.path.startswith("/v1/"):
            return self.write_response(HttpResponse(404, {"detail": "Not Found"}))
        server.requests.append(body := json.loads(data))
        reply = server.script.pop(0) if server.script else server.respond(body)
        if not isinstance(reply, HttpResponse):
            reply = HttpResponse(
                200,
                _build_completion_body(self.path, *(ScriptedCompletion(reply) if isinstance(reply, str) else reply)),
            )
        return self.write_response(reply)

    def write_response(self, response):
        if response.body is ENDLESS_BODY:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            while self.wfile.write(b" "):  # The write raises once the client disconnects.
                time.sleep(0.01)
        is_text = isinstance(response.body, str)
        data = (response.body if is_text else json.dumps(response.body)).encode()
        self.send_response(response.status)
        content_type = "text/html" if is_text else "application/json"
        for name, value in {"Content-Type": content_type, "Content-Length": len(data), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
