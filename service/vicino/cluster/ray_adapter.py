"""All that uses Ray: joining a cluster, running a node of one, and its actors and tasks.

Only a process that was given a Ray address imports this.
"""

import os
import socket
from collections.abc import Callable, Iterable
from typing import Any

from vicino.errors import StartupError, UnavailableError, quoted
from vicino.hosts import is_loopback

# Ray reads these as it is imported, and hands them on to the processes that it starts.
os.environ |= {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}

try:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray.exceptions import AuthenticationError, GetTimeoutError, RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise StartupError('a cluster needs Ray: run pip install ".[ray]" in the checkout') from None

_NAMESPACE = "vicino"
# An actor claims next to nothing, but more than a node that offers no cores has. A build leaves room for the actors.
_ACTOR_CORES, _TASK_CORES = 0.001, 0.5
# Calls of this group have a thread of their own, so that long searches cannot make an actor look dead.
_PROMPT = "prompt"
_THREADS_AN_ACTOR, _CONNECT_SECONDS = 8, 5
# Only large batches pass through the object store, and Ray would set aside a third of the memory for it.
_OBJECT_STORE_BYTES = 512 << 20
# A node counts as dead once three checks in a row have failed. Ray's own settings take longer, and queries wait.
_HEALTH_CHECKS = {
    "health_check_period_ms": 1_000,
    "health_check_timeout_ms": 5_000,
    "health_check_failure_threshold": 3,
}
# Ray would run its workers at niceness 15, with a thirtieth of the weight of any other process, and a busy machine
# would starve them. Shards answer queries, and a build lowers its own priority.
_PRIORITY = {"worker_niceness": 0}


class LostError(Exception):
    """The actor, the task or their node has died."""


def _keep_to_loopback_if(wanted: bool) -> None:
    """Otherwise Ray swaps a loopback address for one that other machines can reach. Its own switch has an odd name."""
    if wanted:
        os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR], ray_constants.ENABLE_RAY_CLUSTER = "0", False


def _knock(address: str) -> None:
    """Raises if nothing listens there. Ray itself would go on trying for many minutes, and could not be stopped."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65_535:
        raise ValueError(f"expected HOST:PORT, and got {quoted(address)}")
    socket.create_connection((host, int(port)), _CONNECT_SECONDS).close()


def connect(address: str) -> bool:
    """False if this process has joined a cluster already."""
    if ray.is_initialized():
        return False
    _keep_to_loopback_if(is_loopback(address.rpartition(":")[0]))
    try:
        _knock(address)
        ray.init(address, namespace=_NAMESPACE, log_to_driver=False, configure_logging=False)
    except AuthenticationError:
        raise UnavailableError(f"Ray at {address} wants its token; set RAY_AUTH_TOKEN as on its nodes") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise UnavailableError(f"Ray at {address} cannot be joined from this machine: {error}") from None
    return True


def cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def disconnect() -> None:
    ray.shutdown()


class Pending:
    """A call or a task under way."""

    def __init__(self, reference: Any) -> None:
        self._reference = reference

    def result(self, seconds: float | None) -> Any:
        """Raises TimeoutError if it has not come by then, and may be called again."""
        try:
            return ray.get(self._reference, timeout=seconds)
        except GetTimeoutError:
            raise TimeoutError from None
        except RayError as error:
            raise LostError(str(error).strip().partition("\n")[0]) from None

    def cancel(self) -> None:
        ray.cancel(self._reference, force=True)


class Actor:
    """The cluster's one actor of this name, which is made if there is none. Ray starts it again after any death."""

    def __init__(self, name: str, kind: type, arguments: Iterable[Any]) -> None:
        options = {
            "name": name,
            "get_if_exists": True,
            "lifetime": "detached",
            "max_restarts": -1,
            "num_cpus": _ACTOR_CORES,
            "scheduling_strategy": "SPREAD",
            "max_concurrency": _THREADS_AN_ACTOR,
        }
        try:
            self._handle = ray.remote(concurrency_groups={_PROMPT: 1})(kind).options(**options).remote(*arguments)
        except (RayError, ValueError) as error:
            raise LostError(str(error)) from None

    def call(self, method: str, *arguments: Any) -> Pending:
        return Pending(getattr(self._handle, method).remote(*arguments))

    def call_promptly(self, method: str, *arguments: Any) -> Pending:
        return Pending(getattr(self._handle, method).options(concurrency_group=_PROMPT).remote(*arguments))


class Here:
    """The actor in which this is made, and its node."""

    def __init__(self) -> None:
        context = ray.get_runtime_context()
        self._actor, self._node_id = context.current_actor, context.get_node_id()
        self.node = f"{ray.util.get_node_ip_address()} {self._node_id[:8]}"

    def start_task(self, function: Callable[..., Any], *arguments: Any) -> Pending:
        """On this node, in a process that ends with the task and so returns its memory. It dies with the actor."""
        here = NodeAffinitySchedulingStrategy(self._node_id, soft=False)
        task = ray.remote(num_cpus=_TASK_CORES, max_calls=1, max_retries=0, scheduling_strategy=here)(function)
        return Pending(task.remote(*arguments))

    def end_actor(self) -> None:
        ray.kill(self._actor, no_restart=True)


class _QuietNode(Node):  # type: ignore[misc]
    def start_api_server(self, **_options: Any) -> None:
        """Even with usage reports off, that process asks the clouds' metadata services and sends one report."""


class ClusterNode:
    """A Ray node in child processes, which end with this one. Without `head` it is the head, and listens on `port`."""

    def __init__(self, host: str, port: int, head: str | None, cores: int | None) -> None:
        _keep_to_loopback_if(is_loopback(host))
        parameters = RayParams(
            node_ip_address=host,
            gcs_address=head,
            gcs_server_port=None if head else port,
            num_cpus=cores,
            num_gpus=0,
            object_store_memory=_OBJECT_STORE_BYTES,
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            _system_config=None if head else _HEALTH_CHECKS | _PRIORITY,
        )
        try:
            if head:
                _knock(head)
            self._node = _QuietNode(parameters, head=head is None, shutdown_at_exit=True, spawn_reaper=True)
        except (RayError, OSError, RuntimeError, ValueError) as error:
            raise StartupError(
                f"the Ray node could not {f'join {quoted(head)}' if head else 'start'}: {error}"
            ) from None
        self.address: str = self._node.gcs_address

    @property
    def is_alive(self) -> bool:
        return bool(self._node.remaining_processes_alive())
