"""Running one node of a cluster: as `vicino node`, or as a server's child for `--ray-address local`."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from vicino.errors import StartupError, quoted
from vicino.settings import ServerSettings

LOCAL = "local"
SHARDS_VARIABLE = "VICINO_SHARDS_DIR"
"""Where a node keeps its shards' segments. Its actors inherit it."""
_TOKEN_VARIABLE, _SHORTEST_TOKEN = "RAY_AUTH_TOKEN", 16


def run_node(
    data_dir: Path, host: str, port: int, head: str | None, cores: int | None, stopped: threading.Event
) -> None:
    """Prints the head's address once the node runs, and returns when it is stopped."""
    if len(os.environ.get(_TOKEN_VARIABLE, "")) < _SHORTEST_TOKEN:
        raise StartupError(
            f"whoever reaches Ray's ports can run code, so set {_TOKEN_VARIABLE} to the same secret of "
            f"{_SHORTEST_TOKEN} characters or more on every node and server"
        )
    from vicino.cluster.ray_adapter import ClusterNode

    os.environ[SHARDS_VARIABLE] = str(data_dir.resolve() / "shards")
    # Left alone, glibc raises this as large blocks are freed, and then keeps the room of a bulk load's tail for good.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(4 << 20))
    try:
        address = socket.gethostbyname(host)
    except OSError as error:
        raise StartupError(f"--host: {quoted(host)} has no address: {error.strerror}") from None
    node = ClusterNode(address, port, head, cores)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    print(node.address, flush=True)
    while not stopped.wait(1):
        if not node.is_alive:
            raise StartupError("one of Ray's processes has ended, so the node stops")


@contextmanager
def with_cluster(settings: ServerSettings) -> Iterator[ServerSettings]:
    """The settings with a real Ray address. For `local`, a cluster of one node runs on loopback meanwhile."""
    if settings.ray_address and not find_spec("ray"):
        raise StartupError('--ray-address needs Ray: run pip install ".[ray]" in the checkout')
    if settings.ray_address != LOCAL:
        yield settings
        return
    os.environ.setdefault(_TOKEN_VARIABLE, secrets.token_hex(32))
    command = [sys.executable, "-P", "-m", __name__, str(settings.data_dir)]
    # In a session of its own, so that Ctrl-C leaves it running until the server has drained.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        if not (address := child.stdout and child.stdout.readline().strip()):
            raise StartupError("the local Ray node could not start")
        yield settings.model_copy(update={"ray_address": address})


def _serve_parent() -> None:
    """The node ends when its input closes, so it cannot outlive the server."""
    stopped = threading.Event()

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopped.set()

    threading.Thread(target=watch, daemon=True).start()
    run_node(Path(sys.argv[1]), "127.0.0.1", 0, None, None, stopped)


if __name__ == "__main__":
    _serve_parent()
