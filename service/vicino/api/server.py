"""Running the server, as one process or as a supervisor of several workers."""

import logging
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

import uvicorn
from pydantic import SecretStr

from vicino.errors import StartupError, StoreUnavailableError, VicinoError
from vicino.settings import ServerSettings
from vicino.store.database import Database
from vicino.store.folder import DataFolder
from vicino.store.upgrade import upgrade

_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"vicino": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
# A thread that is busy in Python holds up the event loop this long at a time; the default is 5 ms.
_SWITCH_SECONDS = 0.0002
_DRAIN_SECONDS = 30
# The first start compiles the kernels, during which a worker may not answer its supervisor.
_WORKER_SILENCE_SECONDS = 120


def _end_with_supervisor(sentinel: int) -> None:
    multiprocessing.connection.wait([sentinel])
    os.kill(os.getpid(), signal.SIGTERM)


def worker() -> Any:
    """One worker's application. It is imported here, so that a supervisor never loads the kernels."""
    from vicino.api.app import create_app

    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=_end_with_supervisor, args=(supervisor.sentinel,), daemon=True).start()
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


def serve(settings: ServerSettings) -> None:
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
    uvicorn.run(
        f"{__name__}:worker",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="on",
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
    )
