"""Connect to a Ray cluster, or start a local one that listens only on loopback."""

import logging
import os
import re
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from subprocess import PIPE, Popen

from lookaway.errors import LookawayError
from lookaway.workers.base import PoolConfig, get_default_worker_count, get_python_path
from lookaway.workers.subprocesses import read_log_tail

_LOOPBACK_ADDRESS = re.compile(r"(127\.[0-9.]+|localhost|\[::1\]):[0-9]+")
_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def restrict_ray_networking(*, loopback: bool) -> Iterator[None]:
    """Prevent Ray from contacting anything but its own cluster. With `loopback`, it also listens only on 127.0.0.1."""
    from unittest.mock import patch

    environment = {"RAY_USAGE_STATS_ENABLED": "0"}
    with ExitStack() as stack:
        if loopback:
            # Otherwise Ray replaces 127.0.0.1 with the address that routes to the internet, and listens there.
            environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        stack.enter_context(patch.dict(os.environ, environment))
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", not loopback))
        # Even with the dashboard and usage statistics off, this server queries three clouds' metadata services.
        stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        yield


@contextmanager
def connect_to_ray(config: PoolConfig) -> Iterator[None]:
    """Connect to `config.ray_address`, or to a new local cluster if it is None. An existing connection is reused.

    Raises `LookawayError` if the cluster cannot be started or reached.
    """
    with ExitStack() as stack:
        address = config.ray_address
        is_loopback = address is None or bool(_LOOPBACK_ADDRESS.fullmatch(address))
        stack.enter_context(restrict_ray_networking(loopback=is_loopback))
        ray = import_module("ray")
        if not ray.is_initialized():
            address = address or stack.enter_context(_start_local_cluster(config))
            try:
                if address != "auto":  # Ray itself would retry for many minutes.
                    host, _, port = address.rpartition(":")
                    socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_SECONDS).close()
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                cause = str(error).strip().partition("\n")[0]
                raise LookawayError(f"cannot connect to Ray at {address}: {cause}") from None
            stack.callback(ray.shutdown)
        yield


def serve_local_cluster(cpu_count: int | None) -> None:
    """Start a local cluster with `cpu_count` cores, print its address, and run it until standard input closes."""
    with restrict_ray_networking(loopback=True):
        ray = import_module("ray")
        settings = {"include_dashboard": False, "num_cpus": cpu_count, "object_store_memory": 2**28}
        context = ray.init("local", logging_level=logging.ERROR, log_to_driver=False, **settings)
        print(context.address_info["gcs_address"], flush=True)
        sys.stdin.read()
        ray.shutdown()


@contextmanager
def _start_local_cluster(config: PoolConfig) -> Iterator[str]:
    """Start a cluster in a child process, and yield its address.

    Ray forks at startup, which can deadlock in a process in which FFmpeg has used threads.
    """
    cpu_count = config.workers or (get_default_worker_count() if config.device == "cpu" else None)
    code = f"from {__name__} import serve_local_cluster; serve_local_cluster({cpu_count})"
    environment = os.environ | {"PYTHONPATH": get_python_path()}
    with (
        tempfile.TemporaryFile() as log,
        Popen(
            [sys.executable, "-P", "-c", code],
            stdin=PIPE,
            stdout=PIPE,
            stderr=log,
            env=environment,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        address = next(filter(_LOOPBACK_ADDRESS.fullmatch, map(str.strip, process.stdout or ())), None)
        if address is None:
            raise LookawayError(f"Ray failed to start on this machine: {read_log_tail(log)}")
        yield address
