"""A simulated disk: it knows what has been synced under a folder, and so what a power cut could leave of it.

A file's sync makes its content durable, and a folder's sync its names; neither does anything for the other.
"""

import os
import stat
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, UnixStreamServer

SECTOR = 4096
# The chances that an unsynced name, and an unsynced sector, reached the disk all the same.
LOSSES = {"all that was unsynced": (0, 0), "unsynced content": (1, 0), "a random part": (0.7, 0.7)}


class _Node:
    """A file or a folder. It is held open, so that it outlives its name and its inode is never another's."""

    def __init__(self, descriptor):
        self.descriptor, self.path = descriptor, Path(f"/proc/self/fd/{descriptor}")
        self.is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        self.synced = {} if self.is_folder else b""


class _Sync(StreamRequestHandler):
    def handle(self):
        self.server.sync(Path(self.rfile.readline().decode().strip()))
        self.wfile.write(b".")


class SimulatedDisk(UnixStreamServer):
    """Serves the syncs of processes that run under `variables`, one at a time. `before_sync` gets each one's name."""

    def __init__(self, root, compiler):
        self._scratch = tempfile.TemporaryDirectory()
        shim, address = f"{self._scratch.name}/report_syncs.so", f"{self._scratch.name}/disk"
        subprocess.run(
            [compiler, "-shared", "-fPIC", "-o", shim, Path(__file__).with_name("report_syncs.c")], check=True
        )
        super().__init__(address, _Sync)
        self.variables = {"LD_PRELOAD": shim, "SIMULATED_DISK": address}
        self.before_sync, self.ignores_syncs, self._nodes = lambda _name: None, False, {}
        self._root = self._node(root)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        for node in self._nodes.values():
            os.close(node.descriptor)
        self._scratch.cleanup()

    def _node(self, path):
        descriptor = os.open(path, os.O_RDONLY)
        inode = os.fstat(descriptor).st_ino
        if inode in self._nodes:
            os.close(descriptor)
        else:
            self._nodes[inode] = _Node(descriptor)
        return self._nodes[inode]

    def _present(self, node):
        if not node.is_folder:
            return node.path.read_bytes()
        names = {}
        for path in node.path.iterdir():
            with suppress(FileNotFoundError):
                names[path.name] = self._node(path)
        return names

    def sync(self, path):
        node = self._node(path)
        content = self._present(node)
        self.before_sync(path.readlink().name)
        if not self.ignores_syncs:
            node.synced = content

    def write_image(self, destination, loss, random, node=None):
        """What a power cut would leave now. Call it from `before_sync`, while no sync can finish."""
        node, (name_chance, sector_chance) = node or self._root, LOSSES[loss]
        present = self._present(node)
        if node.is_folder:
            destination.mkdir()
            for name in sorted(present.keys() | node.synced.keys()):
                if child := (present if random.random() < name_chance else node.synced).get(name):
                    self.write_image(destination / name, loss, random, child)
            return
        size = len(present if random.random() < sector_chance else node.synced)
        content = bytearray(node.synced[:size].ljust(size, b"\0"))
        for start in range(0, min(size, len(present)) if sector_chance else 0, SECTOR):
            if random.random() < sector_chance:
                sector = present[start : min(start + SECTOR, size)]
                content[start : start + len(sector)] = sector
        destination.write_bytes(content)
