"""The log: one JSON object a line, so that no user's text can forge an entry, with the id of its request."""

import itertools
import json
import logging
import os
import re
import secrets
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

REQUEST_ID = ContextVar("request_id", default=b"")
ID_HEADER = b"x-request-id"
_SANE_ID = re.compile(rb"[A-Za-z0-9_.:=+/-]{1,128}")
_id_prefix, _id_numbers = bytearray(), itertools.count(1)


def _draw_id_prefix() -> None:
    _id_prefix[:] = secrets.token_hex(6).encode()


_draw_id_prefix()
os.register_at_fork(after_in_child=_draw_id_prefix)


def request_id_for(headers: dict[bytes, bytes]) -> bytes:
    """The caller's own id where that is harmless in a log, and otherwise one that no other request or worker has."""
    given = headers.get(ID_HEADER)
    return given if given and _SANE_ID.fullmatch(given) else b"%s-%x" % (_id_prefix, next(_id_numbers))


class JsonFormatter(logging.Formatter):
    """Adds the entries of a record's `fields`, which a caller gives as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if request_id := REQUEST_ID.get():
            entry["request_id"] = request_id.decode()
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"vicino": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
