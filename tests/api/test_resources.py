import os

import pytest

from vicino.settings import usable_cores, usable_memory

V1, V2 = "3:cpu,cpuacct:/docker/a\n2:memory:/docker/a\n", "0::/system.slice/a\n"
V1_QUOTA = {"cpu/cpu.cfs_period_us": "100000\n", "cpu/cpu.cfs_quota_us": "300000\n"}


def machine(root, groups, files):
    for name, text in ({"../../../proc/self/cgroup": groups} | files).items():
        path = (root / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("", {}, 64),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        (V2, {"system.slice/a/cpu.max": "800000 100000\n", "system.slice/cpu.max": "400000 100000\n"}, 4),
        (V1, V1_QUOTA, 3),
        (V1, V1_QUOTA | {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_the_core_count_follows_the_containers_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _process: range(64), raising=False)
    assert usable_cores(machine(tmp_path, groups, files)) == cores


@pytest.mark.parametrize(("groups", "name"), [(V2, "system.slice/a/memory.max"), (V1, "memory/memory.limit_in_bytes")])
def test_the_memory_follows_the_containers_limit(tmp_path, groups, name):
    assert usable_memory(machine(tmp_path, groups, {name: "1048576\n"})) == 1 << 20
