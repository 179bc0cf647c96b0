"""The server's settings, each also a `VICINO_*` environment variable."""

import math
import os
import re
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

DeviceName = Literal["cpu", "cuda", "torch-cpu"]
"""Where exact batches run. `torch-cpu` runs the GPU's code on PyTorch's CPU device, which is for testing that code."""


def _cgroup_folders(root: Path, controller: str) -> list[Path]:
    """This process's control groups, of versions 2 and 1, and their parents: a limit on any of them applies."""
    mount, folders = root / "sys/fs/cgroup", []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                inside = Path(group.lstrip("/"))
                folders += [mount / (controllers and controller) / each for each in (inside, *inside.parents)]
    return folders


def _cgroup_numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files. There are none where a file is missing or says "max", which means no limit."""
    try:
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that the affinity mask and the container's CPU quota both allow. Part of a core counts as one."""
    bounds = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroup_folders(root, "cpu"):
        match _cgroup_numbers(folder, "cpu.max") or _cgroup_numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                bounds.append(math.ceil(quota / period))
    return min(bounds)


@cache
def usable_memory(root: Path = Path("/")) -> int:
    """The bytes that the machine, the container and `ulimit` all allow."""
    bounds = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    bounds += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for folder in _cgroup_folders(root, "memory"):
        bounds += _cgroup_numbers(folder, "memory.max") + _cgroup_numbers(folder, "memory.limit_in_bytes")
    return min(bound for bound in bounds if bound > 0)


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="VICINO_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    data_dir: Path = Path("data")
    demo: bool = False
    workers: int = Field(1, ge=1, le=256)
    device: DeviceName = "cpu"
    database_url: str | None = Field(None, repr=False)
    ray_address: str | None = Field(None, pattern=r"^(local|.+:\d+)$")
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    allow_open: bool = False
    allowed_hosts: str = ""
    access_log: bool = False
    drain_seconds: int = Field(30, ge=1)
    idle_seconds: int = Field(75, ge=1)
    stall_seconds: int = Field(30, ge=1)
    max_body_mb: int = Field(256, ge=1)
    max_import_mb: int = Field(16_384, ge=1)
    # The last quarter is left to builds, replies and the interpreter.
    max_memory_mb: int = Field(default_factory=lambda: usable_memory() // 2 >> 20, ge=1)
    max_requests_mb: int = Field(default_factory=lambda: usable_memory() // 4 >> 20, ge=1)
    max_datasets: int = Field(1_000, ge=1)
    max_queue: int = Field(256, ge=1)
    live_recall_share: float = Field(0.02, ge=0, le=1)

    @field_validator("api_key", "read_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("a key must be printable ASCII without spaces, since it travels in a header")
        return key

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        if self.api_key is not None and self.api_key == self.read_key:
            raise ValueError("VICINO_API_KEY and VICINO_READ_KEY are the same, so a reader could write")
        return self

    @property
    def has_key(self) -> bool:
        return self.api_key is not None or self.read_key is not None
