"""The loopback HTTP server of `lookaway view`. It accepts requests only from its own pages."""

import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute

from lookaway.errors import LookawayError, UsageError
from lookaway.results.atomic_directory import recover_transaction
from lookaway.results.comparison import COMPARISON_FILE
from lookaway.results.comparison_site import ComparisonSite
from lookaway.results.run_directory import SCORECARD_FILE
from lookaway.results.run_site import RunSite

_LOOPBACK_ADDRESS = "127.0.0.1"
_ALLOWED_HOSTS = (_LOOPBACK_ADDRESS, "localhost")
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def _enforce_same_origin(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Reject cross-origin requests, and other host names, which prevents DNS rebinding.

    Any port is accepted, so that `ssh -L` can forward from a different one.
    """
    host, headers = request.headers.get("host", ""), request.headers
    is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    if (
        host.partition(":")[0] not in _ALLOWED_HOSTS
        or headers.get("origin", f"http://{host}") != f"http://{host}"
        or not (headers.get("sec-fetch-site", "none") in ("same-origin", "none") or is_navigation)
    ):
        return PlainTextResponse("Only same-origin requests to 127.0.0.1 or localhost are accepted.", 403)
    response = await call_next(request)
    response.headers.update(_RESPONSE_HEADERS)
    return response


def _build_routes(directory: Path, is_blind_only: bool) -> Sequence[BaseRoute]:
    recover_transaction(directory)
    if (directory / COMPARISON_FILE).is_file() and not (directory / SCORECARD_FILE).is_file():
        if is_blind_only:
            raise UsageError(f"{directory}: is a comparison; --blind requires the directory of one run")
        return ComparisonSite(directory).routes
    site = RunSite(directory, is_blind_only)
    cases = site.list_labellable_cases()  # Raises before the server starts if `directory` is not a run.
    if is_blind_only and not cases:
        raise LookawayError(f"{directory}: has no case with a video and a question to label")
    return site.routes


class Viewer:
    """Serves a run or comparison at `url` from a background thread, until it is closed or its `with` block ends."""

    def __init__(self, path: Path, port: int, is_blind_only: bool) -> None:
        routes = _build_routes((path.parent if path.is_file() else path).resolve(), is_blind_only)
        try:
            listener = socket.create_server((_LOOPBACK_ADDRESS, port))
        except (OSError, OverflowError) as error:
            raise LookawayError(f"cannot listen on port {port}: {error}. Choose another with --port") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle's algorithm delays responses by 40 ms.
        app = Starlette(
            routes=routes,
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=_enforce_same_origin)],
            exception_handlers={LookawayError: lambda _, error: PlainTextResponse(str(error), 500)},
        )
        config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=1)
        self.url = f"http://{_LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/"
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until the server has stopped."""
        self._thread.join()

    def close(self) -> None:
        """Stop the server, and wait until it has stopped."""
        self._server.should_exit = True
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
