"""The server's settings, each also a `VICINO_*` environment variable."""

import os
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="VICINO_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    data_dir: Path = Path("data")
    demo: bool = False
    workers: int = Field(1, ge=1, le=256)
    database_url: str | None = Field(None, repr=False)
    max_body_mb: int = Field(256, ge=1)
    max_datasets: int = Field(1_000, ge=1)
    max_queue: int = Field(256, ge=1)
    live_recall_share: float = Field(0.02, ge=0, le=1)
