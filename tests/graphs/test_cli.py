"""The commands, their output and their exit statuses."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import attrs
import pytest

import graphs
from components import BUILT_IN
from graphs.cli import main
from tests.graphs.specs import make_counter_spec
from tests.helpers import ROOT, train

RUNNER_PATH = ROOT / "runner.py"
SMALL_MODEL = ["--set", "params.hidden=[8]", "--set", "params.warmup_steps=10", "--set", "params.batch_size=8"]
TRAIN_COMMAND = [sys.executable, RUNNER_PATH, "sac_pendulum", *SMALL_MODEL, "--out", "out"]
TIMEOUT_SECONDS = 120


@attrs.frozen
class CommandResult:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(capsys):
    """Runs a command in this process, and returns its `CommandResult`."""

    def run(*argv):
        status = main([str(argument) for argument in argv])
        return CommandResult(status, *capsys.readouterr())

    return run


def read_summary():
    return json.loads(Path("out/summary.json").read_text())


def wait_until_nonempty(path):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (path.exists() and path.stat().st_size):
        assert time.monotonic() < deadline, f"{path} is still empty"
        time.sleep(0.05)


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", RUNNER_PATH, "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "COMMAND" in process.stdout
    assert "graphs.cli" in modules
    assert modules & {"torch", "numpy", "gymnasium", "ruamel.yaml"} == set()


def test_train_is_default_command_and_reports_progress_on_stderr(run_command):
    result = run_command("sac_pendulum", *SMALL_MODEL, "--steps", "3e1", "--seed", 4, "--out", "out", "--eager")
    assert result.status == 0
    assert result.stdout == ""
    assert re.search(r"30 of 30 steps, [\d,]+ steps/s, 0:00 left", result.stderr)
    assert read_summary()["seed"] == 4


def test_train_without_compiler_warns_once_and_runs_eagerly():
    environment = os.environ | {"CXX": "no-such-compiler"}
    command = [*TRAIN_COMMAND, "--steps", "30"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    lines = process.stderr.splitlines()
    assert [index for index, line in enumerate(lines) if "compil" in line] == [1]
    assert read_summary()["updates"] == 20


def test_train_writes_checkpoint_and_report_on_sigint():
    command = [*TRAIN_COMMAND, "--steps", "1e8", "--set", "run.log_every=20", "--eager"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until_nonempty(Path("out/metrics.jsonl"))
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    summary = read_summary()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert summary["status"] == "interrupted"
    assert Path(f"out/checkpoints/step-{summary['steps']:09d}/weights.safetensors").exists()
    assert "interrupted" in Path("out/report.html").read_text()


def test_eval_prints_json_determined_by_seed(run_command):
    argv = ["eval", train().folder, "--episodes", 30, "--json"]
    result = run_command(*argv)
    assert result.status == 0
    metrics = json.loads(result.stdout)
    assert metrics["episodes"] == 30
    assert metrics["return_mean"] < -500
    assert run_command(*argv).stdout == result.stdout
    assert run_command(*argv, "--seed", 1).stdout != result.stdout


def test_eval_traces_skill_with_leading_minus(run_command):
    run = train("dads_point", env__max_episode_steps=4)
    result = run_command("eval", run.folder, "--skill", "-0.5,1", "--trace")
    assert result.status == 0
    assert result.stdout.count("skill [-0.5 1. ]") == 4


def test_eval_passes_goal_to_planner(run_command):
    run = train("dads_point", env__max_episode_steps=4)
    metrics = json.loads(run_command("eval", run.folder, "--goal", "[-30, 40]", "--json").stdout)
    assert metrics["planner"]["final_distance"] == pytest.approx(50, abs=3)


def test_check_prints_counts(run_command):
    result = run_command("check", "sac_pendulum")
    assert result.status == 0
    assert re.fullmatch(r"sac_pendulum is valid: \d+ components, \d+ events, [\d,]+ parameters\n", result.stdout)


def test_graph_prints_numbered_steps(run_command):
    stdout = run_command("graph", "sac_pendulum").stdout
    assert re.search(r"1   window = sampler.sample\(\$batch_size\)  -> 2\n +2 \* batch = ", stdout)


def test_graph_writes_svg(run_command):
    assert run_command("graph", "dads_point", "--out", "wiring.svg").stdout == "wiring.svg\n"
    assert "skill = prior.sample() if is_due" in ElementTree.parse("wiring.svg").getroot().itertext()


def test_components_lists_and_describes_every_built_in(run_command):
    listing = run_command("components").stdout
    for name in BUILT_IN:
        assert f"  {name} " in listing
        assert run_command("components", name).stdout.startswith(name)


def test_components_shows_option_type_default_and_docstring(run_command):
    stdout = run_command("components", "Adam").stdout
    assert "max_grad_norm: a number or null (default null)\n      Clip the global L2 norm" in stdout


def test_report_on_several_runs_is_written_to_working_directory(run_command):
    for out in ("a", "b"):
        graphs.train(make_counter_spec(), out=out, eager=True, quiet=True)
    result = run_command("report", "a", "b")
    assert result.status == 0
    assert result.stdout == "report.html\n"
    assert "<h1>2 runs</h1>" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["dads_antt"], "did you mean 'dads_ant.yaml'?"),
        (["sac_pendulum", "--set", "params.gama=1"], "did you mean 'gamma'?"),
        (["sac_pendulum", "--steps", "0"], "'steps' must be > 0"),
        (["check", "learners/sac.yaml"], "can only be extended or used"),
        (["components", "Adamm"], "did you mean 'Adam'?"),
        (["eval", "nowhere"], "there is no checkpoint here"),
        (["report", "nowhere"], "there is no run here"),
    ],
)
def test_bad_input_exits_with_status_2_and_writes_no_file(run_command, argv, expected):
    result = run_command(*argv)
    assert result.status == 2
    assert result.stdout == ""
    assert expected in result.stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("value", ["0", "2.5", "many", "inf"])
def test_integer_option_rejects_invalid_value(value, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["eval", "run", "--episodes", value])
    assert f"must be an integer of at least 1, not {value}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("argv", "extra"),
    [
        (["sweep", "sac_pendulum", "--seeds", "2"], "ray"),
        (["check", "sac_pendulum", "--set", "env.remote=ray"], "ray"),
        (["export", "run", "--out", "a.onnx"], "onnx"),
    ],
)
def test_missing_extra_error_names_install_command(run_command, monkeypatch, argv, extra):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    result = run_command(*argv)
    assert result.status == 2
    assert f'pip install ".[{extra}]"' in result.stderr
