import pytest

from quietgnn.storage import capacity

MB = 10**6
UNLIMITED_V1 = 2**63 - 4096


@pytest.mark.parametrize(
    ("memberships", "files", "limit"),
    [
        pytest.param(
            "0::/slurm/job_7/step_0/task_0",
            {
                "slurm/job_7/memory.max": 5 * MB,
                "slurm/job_7/step_0/memory.max": 6 * MB,
                "slurm/job_7/step_0/task_0/memory.max": "max",
                "slurm/job_8/memory.max": MB,
            },
            5 * MB,
            id="version 2, where an ancestor has the least",
        ),
        pytest.param(
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/slurm/job_7/memory.limit_in_bytes": 7 * MB,
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": 3 * MB,
                "memory/other/memory.limit_in_bytes": MB,
            },
            3 * MB,
            id="version 1, where its own has the least",
        ),
        pytest.param("0::/", {"memory.max": 2 * MB}, 2 * MB, id="a container"),
        pytest.param(
            "4:memory:/docker/abc",
            {"memory/memory.limit_in_bytes": 4 * MB},
            4 * MB,
            id="a container that sees only its own cgroup",
        ),
    ],
)
def test_the_memory_limit_is_the_least_of_the_cgroup_and_its_ancestors(
    tmp_path, monkeypatch, memberships, files, limit
):
    for name, value in {"cgroup": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(capacity, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    assert capacity.memory_limit() == capacity.private_memory_limit() == limit


@pytest.mark.parametrize(
    ("memberships", "limit_file", "statistics"),
    [
        ("0::/", "memory.max", "anon 3000000\nfile 5000000\nshmem 1000000"),
        ("4:memory:/", "memory/memory.limit_in_bytes", "rss 1\ntotal_rss 4000000\ncache 5000000"),
    ],
)
def test_a_cgroups_available_memory_leaves_out_all_but_its_cached_files(
    tmp_path, monkeypatch, memberships, limit_file, statistics
):
    (tmp_path / "memory").mkdir()
    (tmp_path / "cgroup").write_text(memberships)
    (tmp_path / limit_file).write_text(str(10 * MB))
    (tmp_path / limit_file).with_name("memory.stat").write_text(statistics)
    monkeypatch.setattr(capacity, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    assert capacity.available_memory() == 6 * MB
