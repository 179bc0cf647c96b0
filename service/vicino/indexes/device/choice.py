"""Which device this process uses. Importing this loads neither PyTorch nor a kernel."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vicino.errors import StartupError
from vicino.settings import DeviceName

if TYPE_CHECKING:
    from vicino.indexes.base import Index
    from vicino.indexes.device.scanner import DeviceScanner

# Builds run in child processes, which learn of their parent's device from this variable.
_INHERITED = "VICINO_PARENT_DEVICE"
# A query that comes alone, or in one of the server's small groups, is better off on the event loop.
_FEWEST_QUERIES = 32

_lock = threading.Lock()
_chosen: list[str] = [os.environ[_INHERITED]] if os.environ.get(_INHERITED) else []
_scanners: "dict[str, DeviceScanner]" = {}
# A device that has started does not survive a fork.
os.register_at_fork(after_in_child=_chosen.clear)
os.register_at_fork(after_in_child=_scanners.clear)


def check_device(name: DeviceName) -> None:
    """Refuse a device that is not there. This does not start CUDA, so the process may still fork."""
    if name == "cpu":
        return
    try:
        import torch
    except ImportError as error:
        raise StartupError(
            f'the device {name} needs PyTorch ({error}): run pip install ".[gpu]" in the checkout'
        ) from None
    if name == "cuda" and not torch.backends.cuda.is_built():
        raise StartupError(f"the device cuda needs a build of PyTorch with CUDA, and {torch.__version__} has none")
    # Unlike `is_available`, this asks the driver's management library.
    if name == "cuda" and not torch.cuda.device_count():
        raise StartupError("the device cuda needs an NVIDIA GPU, and PyTorch finds none; see what nvidia-smi says")


def _scanner(name: str) -> "DeviceScanner":
    from vicino.indexes.device.scanner import DeviceScanner

    with _lock:
        if name not in _scanners:
            _scanners[name] = DeviceScanner(name.removeprefix("torch-"))
        return _scanners[name]


def _tell_children() -> None:
    if _chosen:
        os.environ[_INHERITED] = _chosen[-1]
    else:
        os.environ.pop(_INHERITED, None)


@contextmanager
def using_device(name: DeviceName) -> Iterator["DeviceScanner | None"]:
    """Within this, the whole process and the builds that it starts use the device. Enter it after any fork."""
    if name == "cpu":
        yield None
        return
    check_device(name)
    scanner = _scanner(name)
    scanner.start()
    with _lock:
        _chosen.append(name)
        _tell_children()
    try:
        yield scanner
    finally:
        with _lock:
            _chosen.remove(name)
            _tell_children()
            if name not in _chosen:
                _scanners.pop(name).stop()


def device_for(index: "Index", queries: int, k: int, allowed: int) -> "DeviceScanner | None":
    """The device, if there is one and it should take this scan of `allowed` rows."""
    if queries < _FEWEST_QUERIES or not (names := _chosen[-1:]):
        return None
    scanner = _scanner(names[0])
    return scanner if scanner.takes(index, queries, k, allowed) else None
