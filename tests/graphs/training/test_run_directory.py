"""The warnings and the package versions in a run's summary and report."""

import warnings

import pytest

import graphs
from graphs.checkpoints.reader import Checkpoint
from graphs.cli import main
from graphs.training import versions
from graphs.training.callbacks.base import Callback
from graphs.training.progress import MAX_PYTHON_WARNINGS, Progress
from graphs.training.run_directory import lock_directory, read_summary, record_eval_versions
from tests.envs import Counter
from tests.graphs.specs import make_counter_spec


class WarningCallback(Callback):
    """Warns at each record, and reads the summary that a killed run would leave."""

    def __init__(self, message):
        self.message = message
        self.stored_warnings = None

    def on_record(self, run, record):
        run.progress.log_once(f"warning: {self.message}")
        self.stored_warnings = read_summary(run.directory)["warnings"]


def train_counter(callbacks=(), **env):
    return graphs.train(make_counter_spec(env=env), eager=True, quiet=True, callbacks=callbacks)


def read_report(run):
    return (run.folder / "report.html").read_text()


def set_mujoco_version(monkeypatch, version):
    monkeypatch.setattr(versions, "get_package_versions", lambda: {"python": "3.14.0", "mujoco": version})


def test_quiet_run_stores_warning_at_once_and_keeps_it_on_resume(capsys):
    callback = WarningCallback("first message")
    run = train_counter([callback])
    assert callback.stored_warnings == ["first message"]
    run = graphs.resume(run, 15, quiet=True, callbacks=[WarningCallback("second message")])
    run = graphs.resume(run, 18, quiet=True, callbacks=[callback])
    assert run.summary["warnings"] == ["first message", "second message"]
    assert read_report(run).count("second message") == 1
    assert capsys.readouterr().err == ""


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")  # Python hides it by default.
@pytest.mark.parametrize("remote", [None, "process"])
def test_python_warning_of_env_reaches_summary_and_report(monkeypatch, remote):
    original_step = Counter.step

    def step_with_warning(env, action):
        warnings.warn("\x1b[33mthe joint is at its limit\x1b[0m", RuntimeWarning, stacklevel=1)
        return original_step(env, action)

    monkeypatch.setattr(Counter, "step", step_with_warning)
    run = train_counter(remote=remote, count=2)
    (warning,) = run.summary["warnings"]
    assert warning.startswith("RuntimeWarning at test_run_directory.py:")
    assert warning.endswith(": the joint is at its limit")
    assert warning in read_report(run)


def test_progress_limits_python_warnings_but_not_its_own():
    with Progress("run", 1, quiet=True) as progress:
        for index in range(2 * MAX_PYTHON_WARNINGS):
            warnings.warn(f"step {index}", stacklevel=1)
        progress.warn("last message")
    assert len(progress.warnings) == MAX_PYTHON_WARNINGS + 2
    assert progress.warnings[-1] == "last message"


def test_resume_records_and_shows_other_versions(monkeypatch, capsys):
    set_mujoco_version(monkeypatch, "3.11")
    run = train_counter()
    set_mujoco_version(monkeypatch, "4.2")
    run = graphs.resume(graphs.resume(run, 15), 18)
    assert capsys.readouterr().err.count("mujoco 4.2 instead of 3.11") == 1
    set_mujoco_version(monkeypatch, "3.11")
    run = graphs.resume(run, 21)
    assert run.summary["versions"]["mujoco"] == "3.11"
    later_versions = [(entry["step"], entry["versions"]["mujoco"]) for entry in run.summary["later_versions"]]
    assert later_versions == [(12, "4.2"), (18, "3.11")]
    assert "mujoco 4.2 instead of 3.11" in read_report(run)
    assert "mujoco 3.11 instead of 4.2" in read_report(run)


def test_eval_records_and_shows_other_versions(monkeypatch):
    set_mujoco_version(monkeypatch, "3.11")
    run = train_counter()
    checkpoint_directory = Checkpoint.find(run).directory
    assert record_eval_versions(checkpoint_directory, 12) is None
    set_mujoco_version(monkeypatch, "4.2")
    with lock_directory(run.folder):
        assert "mujoco 4.2 instead of 3.11" in record_eval_versions(checkpoint_directory, 12)
    assert read_summary(run.folder) == run.summary
    for _ in range(2):
        record_eval_versions(checkpoint_directory, 12)
    summary = read_summary(run.folder)
    assert summary["versions"]["mujoco"] == "3.11"
    assert summary["later_versions"] == [{"command": "eval", "step": 12, "versions": versions.get_package_versions()}]
    assert read_report(run).count("mujoco 4.2 instead of 3.11") == 1


def test_missing_compiler_reaches_summary(monkeypatch):
    monkeypatch.setattr("graphs.backends.selection.find_compiler", lambda: None)
    (warning,) = graphs.train(make_counter_spec(), quiet=True).summary["warnings"]
    assert "no C++ compiler" in warning


def test_eval_command_prints_other_versions(monkeypatch, capsys):
    set_mujoco_version(monkeypatch, "3.11")
    run = train_counter()
    set_mujoco_version(monkeypatch, "4.2")
    assert main(["eval", str(run.folder), "--episodes", "1"]) == 0
    assert "mujoco 4.2 instead of 3.11" in capsys.readouterr().err
