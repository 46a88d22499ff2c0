from types import SimpleNamespace

import pytest

from v1circuits.runtime import memory
from v1circuits.runtime.memory import available_memory

MACHINE = 10_000
NO_LIMIT = {1: 9223372036854771712, 2: "max"}


class Hierarchy:
    """A mounted cgroup hierarchy of either version, and the process's place in it."""

    def __init__(self, folder, version):
        self.proc, self.point, self.version = folder, folder / f"cgroup v{version}", version

    def join(self, path, root="/"):
        kind = "cgroup2 cgroup2 rw" if self.version == 2 else "cgroup cgroup rw,cpu,memory"
        point = str(self.point).replace(" ", r"\040")
        with open(self.proc / "mountinfo", "a") as file:
            print("27 1 8:1 / / rw - ext4 /dev/sda1 rw", file=file)
            print(f"40 27 0:36 {root} {point} rw,relatime shared:9 - {kind}", file=file)
        with open(self.proc / "cgroup", "a") as file:
            print("8:pids:/elsewhere", file=file)
            print(f"0::{path}" if self.version == 2 else f"4:cpu,memory:{path}", file=file)

    def group(self, path, limit=None, usage=0, cache=0, more=""):
        folder = self.point / path
        folder.mkdir(parents=True, exist_ok=True)
        names = ("max", "current") if self.version == 2 else ("limit_in_bytes", "usage_in_bytes")
        for name, value in zip(names, (limit or NO_LIMIT[self.version], usage), strict=True):
            (folder / f"memory.{name}").write_text(f"{value}\n")
        total = "total_" * (self.version == 1)
        lines = (
            f"{total}shmem 7\n{total}active_file {cache // 2}\n{total}inactive_file {cache // 2}"
        )
        (folder / "memory.stat").write_text(f"{lines}\n{more}")
        return folder


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=MACHINE))


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def cgroups(request, tmp_path):
    return Hierarchy(tmp_path, request.param)


def test_without_cgroups_it_is_what_the_machine_has_free():
    assert available_memory() == MACHINE


@pytest.mark.parametrize("limit", [None, 2 * MACHINE])
def test_a_limit_that_the_machine_cannot_reach_changes_nothing(cgroups, limit):
    cgroups.join("/job")
    cgroups.group("job", limit, usage=500)
    assert available_memory() == MACHINE


@pytest.mark.parametrize("tightest", ["slurm", "slurm/job", "slurm/job/step"])
def test_the_tightest_limit_binds_at_any_level(cgroups, tightest):
    cgroups.join("/slurm/job/step/task")
    cgroups.group("slurm/job/step/task", usage=100)
    cgroups.group("slurm/other", 1)
    for path in ("slurm", "slurm/job", "slurm/job/step"):
        cgroups.group(path, 1000 if path == tightest else 5000, usage=100)
    assert available_memory() == 900


def test_what_the_other_tasks_of_a_job_hold_is_not_available(cgroups):
    cgroups.join("/job/task")
    cgroups.group("job/task", 1000, usage=100)
    cgroups.group("job", 4000, usage=3700)
    assert available_memory() == 300


def test_cached_files_are_available(cgroups):
    cgroups.join("/job")
    cgroups.group("job", 1000, usage=990, cache=800)
    assert available_memory() == 810


def test_a_group_past_its_limit_has_nothing_left(cgroups):
    cgroups.join("/job")
    cgroups.group("job", 1000, usage=1200)
    assert available_memory() == 0


@pytest.mark.parametrize("branch", ["/", "/docker/1f"])
def test_a_container_sees_its_own_group_at_the_mount_point(cgroups, branch):
    cgroups.join(branch, root=branch)
    cgroups.group("", 1000, usage=100)
    assert available_memory() == 900


@pytest.mark.parametrize(("path", "root"), [("/mine", "/other"), ("/../mine", "/")])
def test_a_mount_of_another_branch_does_not_bind(cgroups, path, root):
    cgroups.join(path, root)
    cgroups.group("", 1000)
    assert available_memory() == MACHINE


def test_version_1_tells_of_a_limit_above_the_container(tmp_path):
    cgroups = Hierarchy(tmp_path, 1)
    cgroups.join("/pod/1f", root="/pod/1f")
    cgroups.group("", usage=100, more="hierarchical_memory_limit 1000\n")
    assert available_memory() == 900


def test_a_parent_that_does_not_count_its_children_does_not_bind(tmp_path):
    cgroups = Hierarchy(tmp_path, 1)
    cgroups.join("/flat/job")
    cgroups.group("flat/job", 2000)
    (cgroups.group("flat", 1000) / "memory.use_hierarchy").write_text("0\n")
    assert available_memory() == 2000


def test_with_both_versions_mounted_the_one_that_controls_memory_binds(tmp_path):
    old, new = Hierarchy(tmp_path, 1), Hierarchy(tmp_path, 2)
    old.join("/job")
    new.join("/")
    old.group("job", 1000)
    assert available_memory() == 1000


def test_a_process_that_is_moved_takes_its_new_groups_limit(cgroups, tmp_path):
    cgroups.join("/first")
    cgroups.group("first", 1000)
    cgroups.group("second", 2000)
    assert available_memory() == 1000
    (tmp_path / "cgroup").write_text((tmp_path / "cgroup").read_text().replace("first", "second"))
    assert available_memory() == 2000
