"""Sweeps and Ray envs. Each test starts its own Ray cluster, which listens only on loopback."""

import contextlib
import ipaddress
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from graphs.checkpoints.layout import list_checkpoints
from graphs.ray_cluster import prepare_private_environment
from tests.helpers import ROOT

SWEEP_COMMAND = [sys.executable, str(ROOT / "runner.py"), "sweep", "--eager", "--out", "out"]
USER_CODE = """
import os, pathlib, signal, time
import attrs, gymnasium
from gymnasium.envs.classic_control import PendulumEnv

class FaultInjectingEnv(PendulumEnv):
    def __init__(self, failure="none", pid_path=None):
        super().__init__()
        self.failure = failure
        self.pid_path = pid_path
        self.step_count = 0

    def step(self, action):
        self.step_count += 1
        if self.step_count == 50 and self.failure != "none":
            self._inject_failure()
        return super().step(action)

    def _inject_failure(self):
        if self.failure == "exception":
            raise OSError("injected motor failure")
        # Only the first process to reach this step crashes or hangs, so that a retry succeeds.
        pid_path = pathlib.Path(self.pid_path)
        if pid_path.exists():
            return
        pid_path.write_text(str(os.getpid()))
        if self.failure == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(300)

@attrs.define
class Halve:
    def __call__(self, action):
        return action / 2

gymnasium.register("FaultInjecting-v0", FaultInjectingEnv, max_episode_steps=30)
"""
# The head node has no CPUs, so every run executes on another node and is synchronized from there.
CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
options = {"num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 10**8}
cluster.add_node(num_cpus=0, include_dashboard=False, **options)
cluster.add_node(num_cpus=1, **options)
cluster.add_node(num_cpus=1, **options)
print(cluster.address, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def pid_path(tmp_path):
    """The file to which `FaultInjectingEnv` writes its process id before it crashes or hangs."""
    return tmp_path / "failed.pid"


@pytest.fixture
def spec_path(write, pid_path):
    """A spec with a user-defined env and a user-defined component."""
    write("project/custom.py", USER_CODE)
    spec = {
        "extends": "sac_pendulum.yaml",
        "imports": ["custom.py"],
        "env": {"id": "FaultInjecting-v0", "kwargs": {"pid_path": str(pid_path)}},
        "run": {"steps": 80, "checkpoint_every": 20, "eval_every": 0, "eval_episodes": 1},
        "params": {"hidden": [8], "batch_size": 8, "warmup_steps": 30},
        "components": {"halve": {"type": "Halve"}},
        "events": {"choose": {"do": ["unscaled = learner.act(obs)", "action = halve(unscaled)", "return action"]}},
    }
    return write("project/custom.json", json.dumps(spec))


def get_reference_outcome(spec_path, seed=0):
    """Return the outcome of the same run in this process, without Ray or any failure."""
    run = graphs.train(spec_path, {"run.threads": 1, "run.seed": seed}, eager=True, quiet=True)
    return get_run_outcome(run.folder)


def is_loopback(address):
    host = ipaddress.ip_address(address.ip)
    return (getattr(host, "ipv4_mapped", None) or host).is_loopback


def collect_children_and_addresses(process):
    """Poll `process` until it exits. Returns its descendants, and both endpoints of every socket among them all."""
    children = set()
    addresses = set()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            children.update(process.children(recursive=True))
        for member in [process, *children]:
            with contextlib.suppress(psutil.Error):
                for connection in member.net_connections():
                    addresses.update(filter(None, (connection.laddr, connection.raddr)))
        time.sleep(0.5)
    return children, addresses


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def kill_process_tree(root_process):
    for process in [*root_process.children(recursive=True), root_process]:
        with contextlib.suppress(psutil.Error):
            process.kill()


@contextlib.contextmanager
def start_cluster():
    """Run `CLUSTER_SCRIPT` with the private settings. Yields its address, and the environment for joining it."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home_directory:
        environment = os.environ | prepare_private_environment(Path(home_directory))
        environment |= {
            "RAY_TMPDIR": home_directory,
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "1000",
        }
        command = [sys.executable, "-c", CLUSTER_SCRIPT]
        with psutil.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process.stdout.readline().strip(), environment
            finally:
                kill_process_tree(process)


def wait_for_pid(pid_path, sweep_process):
    while not (pid_path.exists() and pid_path.read_text()):
        assert sweep_process.poll() is None, "the sweep exited before any env hung"
        time.sleep(0.1)
    return int(pid_path.read_text())


def test_local_sweep_stays_on_loopback_isolates_failures_and_skips_finished_runs(spec_path, pid_path, tmp_path):
    command = [*SWEEP_COMMAND, spec_path, "--seeds", "1", "--grid", "env.kwargs.failure=none,crash,exception"]
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    stderr_path = tmp_path / "stderr.txt"
    with stderr_path.open("w") as stderr, psutil.Popen(command, stderr=stderr, env=environment) as process:
        children, addresses = collect_children_and_addresses(process)
    assert len(addresses) > 5
    assert [address for address in addresses if not is_loopback(address)] == []
    _, remaining_children = psutil.wait_procs(children, timeout=10)
    assert [child for child in remaining_children if child.status() != psutil.STATUS_ZOMBIE] == []

    # The run that raises an exception fails, and the run whose worker crashes is retried.
    (healthy_run,) = Path("out").glob("*none*")
    (crashed_run,) = Path("out").glob("*crash*")
    (failed_run,) = Path("out").glob("*exception*")
    assert process.returncode == 1
    assert "1 of 3 runs failed" in stderr_path.read_text()
    assert "injected motor failure" in Path("out/report.html").read_text()
    assert json.loads((failed_run / "summary.json").read_text())["status"] == "failed"
    assert pid_path.exists()
    expected_outcome = get_reference_outcome(spec_path)
    assert get_run_outcome(healthy_run) == expected_outcome
    assert get_run_outcome(crashed_run) == expected_outcome

    # A later sweep modifies a finished run neither when it matches nor when it conflicts.
    modification_times = get_modification_times(healthy_run)
    result = graphs.sweep([spec_path], 1, ["env.kwargs.failure=none,crash"], out="out", quiet=True)
    assert [directory.name for directory in result.run_directories] == [healthy_run.name, crashed_run.name]
    with pytest.raises(graphs.SpecError, match="contains a run with a different spec.yaml"):
        graphs.sweep([spec_path], 1, ["env.kwargs.failure=none"], ["params.lr=0.5"], "out")
    assert get_modification_times(healthy_run) == modification_times


def test_cluster_sweep_gives_identical_results_after_node_loss(spec_path, pid_path):
    code_path = spec_path.with_name("custom.py")
    with contextlib.ExitStack() as stack:
        address, environment = stack.enter_context(start_cluster())
        assert address.startswith("127.0.0.1:")
        command = [*SWEEP_COMMAND, spec_path, "--seeds", "2", "--set", "env.kwargs.failure=hang", "--address", address]
        sweep_process = stack.enter_context(subprocess.Popen(command, env=environment))
        stack.callback(sweep_process.kill)
        worker = psutil.Process(wait_for_pid(pid_path, sweep_process))
        # The retry must use the copy of the code in the checkpoint, which has been synchronized to the driver.
        moved_code_path = code_path.rename("moved.py")
        assert any(40 in list_checkpoints(run_directory) for run_directory in Path("out").glob("custom,*"))
        kill_process_tree(next(parent for parent in worker.parents() if parent.name() == "raylet"))
        assert sweep_process.wait(timeout=200) == 0
    moved_code_path.rename(code_path)
    for seed in (0, 1):
        assert get_run_outcome(Path(f"out/custom,seed={seed}")) == get_reference_outcome(spec_path, seed)


def test_ray_envs_train_and_resume_like_in_process_envs(spec_path, tmp_path):
    overrides = {"env.count": 2, "run.threads": 1, "run.steps": 50}
    ray_overrides = overrides | {"env.remote": "ray"}
    script = f"import graphs; graphs.resume(graphs.train({str(spec_path)!r}, {ray_overrides!r}, 'out', eager=True), 80)"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "XDG_STATE_HOME": str(tmp_path)}
    environment.pop("RAY_ADDRESS", None)
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    in_process_run = graphs.resume(graphs.train(spec_path, overrides, eager=True), 80)
    assert get_run_outcome(Path("out")) == get_run_outcome(in_process_run.folder)
