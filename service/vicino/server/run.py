"""Running the server, as one process or as a supervisor of several workers."""

import logging
import logging.config
import resource
import socket
import sys
from contextlib import suppress
from typing import cast

import uvicorn

from vicino.api.logs import LOGGING
from vicino.cluster.node import with_cluster
from vicino.errors import StartupError, StoreUnavailableError, VicinoError, quoted
from vicino.heap import importing
from vicino.hosts import is_loopback
from vicino.indexes.device.choice import check_device
from vicino.server.http_protocol import Connection
from vicino.server.supervisor import Supervisor
from vicino.server.timeouts import Timeouts
from vicino.settings import ServerSettings
from vicino.store.disk.folder import DataFolder
from vicino.store.sql.database import Database
from vicino.store.sql.upgrade import upgrade

# A thread that is busy in Python holds up the event loop this long at a time; the default is 5 ms.
_SWITCH_SECONDS = 0.0002


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, settings: ServerSettings) -> None:
        super().__init__(config)
        self._timeouts = Timeouts(settings, cast(set[Connection], self.server_state.connections))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._timeouts.sweep()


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
    check_device(settings.device)
    logging.config.dictConfig(LOGGING)
    _check_store(settings)
    with with_cluster(settings) as joined:
        _run(joined)


def _run(settings: ServerSettings) -> None:
    # Every segment and counter file that is mapped keeps a descriptor open.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    logging.getLogger(__name__).info("loading the search kernels, which the first start has to compile")
    # Imported only now, so that a refusal above does not wait for the kernels to load.
    with importing():
        from vicino.api.app import create_app

    logging.captureWarnings(True)
    sys.setswitchinterval(_SWITCH_SECONDS)
    config = uvicorn.Config(
        importing()(lambda: create_app(settings)),
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=1,
        loop="uvloop",
        http=Connection,
        ws="none",
        lifespan="on",
        log_config=LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=settings.drain_seconds,
    )
    if settings.workers == 1:
        with suppress(KeyboardInterrupt):
            _Server(config, settings).run()
    else:
        listener = config.bind_socket()
        Supervisor(listener, lambda: _Server(config, settings).run([listener])).run(settings.workers)
