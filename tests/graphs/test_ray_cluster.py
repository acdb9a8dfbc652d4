"""The settings of a private Ray cluster, and the retries of a sweep's tasks. No cluster is started."""

import contextlib
import os
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from graphs import ray_cluster
from graphs.sweeps import launcher


class RayError(Exception):
    pass


class OutOfMemoryError(RayError):
    pass


def test_private_cluster_has_short_socket_paths_under_long_tmpdir(tmp_path, monkeypatch):
    long_directory = tmp_path / ("x" * 60)
    long_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long_directory))
    with contextlib.ExitStack() as stack:
        _, options = ray_cluster._configure_private_cluster(stack, 0)
        session_root = Path(options["_temp_dir"])
        assert session_root.stat().st_mode & 0o777 == 0o700
    assert len(str(session_root / "session_2027-01-01_00-00-00_000000_1234567/sockets/plasma_store")) <= 103
    assert not session_root.exists()


def test_private_cluster_keeps_long_tmpdir_without_unix_sockets(tmp_path, monkeypatch):
    long_directory = tmp_path / ("x" * 60)
    long_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long_directory))
    monkeypatch.delattr("socket.AF_UNIX")
    with contextlib.ExitStack() as stack:
        _, options = ray_cluster._configure_private_cluster(stack, 0)
    assert Path(options["_temp_dir"]).parent == long_directory


def test_private_environment_keeps_user_site_packages(tmp_path):
    environment = os.environ | ray_cluster.prepare_private_environment(tmp_path)
    command = [sys.executable, "-c", "import site; print(site.getusersitepackages())"]
    assert subprocess.check_output(command, env=environment, text=True).strip() == site.getusersitepackages()


@pytest.mark.parametrize(("loss_count", "expected"), [(5, "None"), (6, "6 times: its node ran out of memory")])
def test_sweep_retries_task_killed_for_memory_at_most_five_times(loss_count, expected):
    ray = mock.Mock()
    ray.exceptions.RayError = RayError
    ray.exceptions.OutOfMemoryError = OutOfMemoryError
    ray.wait.side_effect = lambda futures: (futures[:1], futures[1:])
    ray.get.side_effect = [OutOfMemoryError("killed")] * loss_count + [None]
    trial = mock.Mock(**{"find_latest_checkpoint.return_value": None, "spec.run.device": "cpu"})
    submit = launcher._make_submitter(ray, trial, None)
    ((_, error_message),) = launcher._run_with_retries(ray, {Path("run"): submit})
    assert expected in str(error_message)
    assert ray.remote().options.call_args.kwargs["max_retries"] == 0
    assert ray.remote().options().remote.call_count == 6
