"""A Ray cluster of two one-core nodes on the loopback interface, hosted by a subprocess."""

import subprocess
import sys
from contextlib import contextmanager

from lookaway.workers.ray_connection import restrict_ray_networking

RAY_TIMEOUT_VARIABLES = {
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_health_check_timeout_ms": "120000",
    "RAY_memory_monitor_refresh_ms": "0",
}
"""Environment variables for a machine under load.

With its defaults, Ray times out on processes that start slowly, and kills workers when other tests use much memory.
"""


@contextmanager
def start_two_node_cluster(gpu_count=0):
    """Start the cluster with `gpu_count` GPUs per node. Yield its address and a function that kills its second node."""
    command = [sys.executable, "-P", __file__, str(gpu_count)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def kill_second_node():
            print(file=process.stdin, flush=True)
            assert "killed\n" in process.stdout

        address = next(line for line in process.stdout if line.startswith("127.0.0.1:")).strip()
        yield address, kill_second_node


def serve_cluster(gpu_count):
    """Print the cluster's address, and run it until standard input closes. A line of input kills the second node."""
    with restrict_ray_networking(loopback=True):
        from ray.cluster_utils import Cluster

        node_options = {"num_cpus": 1, "num_gpus": gpu_count, "object_store_memory": 2**27, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=node_options)
        try:
            second_node = cluster.add_node(**node_options)
            print(cluster.address, flush=True)
            for _ in sys.stdin:
                cluster.remove_node(second_node, allow_graceful=False)
                print("killed", flush=True)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    serve_cluster(int(sys.argv[1]))
