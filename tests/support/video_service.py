"""The shared parts of loopback servers that imitate hosted video services."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.clips import create_indexed_frames

from lookaway.video import encode_video

VIDEO_BASE64 = base64.b64encode(encode_video(create_indexed_frames(8), 8)).decode()


class JsonRequestHandler(BaseHTTPRequestHandler):
    def read_json(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def send_json(self, body, status=200, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Type": "application/json", "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def start_video_service(handler_type):
    """Yield a loopback server with a `url`, a list of submitted `jobs`, and a queue of `error_statuses`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_type) as server:
        server.url, server.jobs, server.error_statuses = f"http://127.0.0.1:{server.server_port}", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
