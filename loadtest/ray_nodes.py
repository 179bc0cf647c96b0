"""A Ray cluster on loopback, of nodes that each have a folder of their own."""

import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil


class RayNodes:
    """The first node is the head. A process that is to join needs `token` in its environment."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.address = folder, ""
        self.token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(16)}
        self.nodes: dict[int, psutil.Popen] = {}

    def folder_of(self, number: int) -> Path:
        return self._folder / f"node{number}"

    def start(self, number: int, cores: int = 1) -> None:
        place = ["--join", self.address] if self.address else ["--port", "0"]
        command = [
            sys.executable,
            "-m",
            "vicino",
            "node",
            *place,
            "--cores",
            str(cores),
            "--data-dir",
            str(self.folder_of(number)),
        ]
        node = self.nodes[number] = psutil.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | self.token
        )
        with node.stdout:
            self.address = node.stdout.readline().strip()
        if not self.address:
            raise RuntimeError(f"Ray node {number} did not start")

    def processes(self, title: str, number: int | None = None) -> list[psutil.Process]:
        """Those whose title begins so, on one node or on all. Shards are `ray::Shard`, and builds `ray::_build`."""
        found = []
        for node in self.nodes.values() if number is None else [self.nodes[number]]:
            for process in node.children(recursive=True):
                with suppress(psutil.Error):
                    found += [process] * " ".join(process.cmdline()).startswith(title)
        return found

    def kill(self, number: int) -> None:
        """As a machine dies: all its processes at once."""
        processes = [*self.processes("", number), node := self.nodes.pop(number)]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()

    def close(self) -> None:
        for number in sorted(self.nodes, reverse=True):
            self.kill(number)
