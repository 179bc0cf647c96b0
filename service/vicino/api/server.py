"""Running the server, as one process or as a supervisor of several workers."""

import logging
import logging.config
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

import uvicorn
from pydantic import SecretStr
from uvicorn.supervisors.multiprocess import Multiprocess

from vicino.api.access import is_loopback
from vicino.api.logs import LOGGING
from vicino.errors import StartupError, StoreUnavailableError, VicinoError, quoted
from vicino.settings import ServerSettings
from vicino.store.database import Database
from vicino.store.folder import DataFolder
from vicino.store.upgrade import upgrade

# A thread that is busy in Python holds up the event loop this long at a time; the default is 5 ms.
_SWITCH_SECONDS = 0.0002
# The first start compiles the kernels, during which a worker may not answer its supervisor.
_WORKER_SILENCE_SECONDS = 120


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While this process holds a worker's end of their pipe too, a ping to a worker that has just died sees no
        # end of file, and waits out the whole silence.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        # While this copy of the socket stays open, new callers connect and then wait for a worker that never comes.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _end_with_supervisor(sentinel: int) -> None:
    multiprocessing.connection.wait([sentinel])
    os.kill(os.getpid(), signal.SIGTERM)


def worker() -> Any:
    """One worker's application. It is imported here, so that a supervisor never loads the kernels."""
    from vicino.api.app import create_app

    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=_end_with_supervisor, args=(supervisor.sentinel,), daemon=True).start()
    logging.captureWarnings(True)
    sys.setswitchinterval(_SWITCH_SECONDS)
    return create_app()


def _check_store(settings: ServerSettings) -> None:
    """Refuse at once what would stop every worker. A PostgreSQL that is away is waited for instead."""
    database = Database(DataFolder(settings.data_dir), settings.database_url)
    try:
        upgrade(database)
    except VicinoError as error:
        if database.embedded or not isinstance(error, StoreUnavailableError):
            raise StartupError(error.detail) from error
        logging.getLogger(__name__).warning("waiting for the database: %s", error.detail)
    finally:
        database.close()


def _check_address(settings: ServerSettings) -> None:
    host, port = settings.host, settings.port
    if not (is_loopback(host) or settings.has_key or settings.allow_open):
        raise StartupError(
            f"{quoted(host)} can be reached from other machines, and no key is set; "
            "set VICINO_API_KEY, or pass --allow-open to let everyone read and write"
        )
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        raise StartupError(
            f"cannot listen on port {port} of {host}: {error.strerror}; choose another --port or --host"
        ) from None


def serve(settings: ServerSettings) -> None:
    _check_address(settings)
    logging.config.dictConfig(LOGGING)
    _check_store(settings)
    # Every segment and tally that is mapped keeps a descriptor open.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # Workers are spawned, and take their settings from the environment.
    for name, value in settings:
        if value is not None:
            os.environ[f"VICINO_{name.upper()}"] = (
                value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            )
    options: dict[str, Any] = {
        "app": f"{__name__}:worker",
        "factory": True,
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "loop": "uvloop",
        "http": "httptools",
        "ws": "none",
        "lifespan": "on",
        "log_config": LOGGING,
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "timeout_keep_alive": 75,
        "timeout_graceful_shutdown": settings.drain_seconds,
        "timeout_worker_healthcheck": _WORKER_SILENCE_SECONDS,
    }
    if settings.workers == 1:
        uvicorn.run(**options)
    else:
        config = uvicorn.Config(**options)
        _Supervisor(config, [config.bind_socket()]).run()
