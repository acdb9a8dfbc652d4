"""Checkpoints survive kills, full disks and corruption."""

import errno
import shutil
from pathlib import Path

import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from graphs.checkpoints.layout import list_checkpoints
from graphs.checkpoints.reader import Checkpoint
from tests.helpers import train

FREQUENT_CHECKPOINTS = {"run__checkpoint_every": 20}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    return train(out=tmp_path_factory.mktemp("finished"), **FREQUENT_CHECKPOINTS).folder


@pytest.mark.parametrize(
    "name", ["checkpoint.json", "spec.yaml", "weights.safetensors", "training.json", "training.safetensors"]
)
def test_resume_names_corrupt_checkpoint_and_uses_older_one(finished_run, name, capsys):
    path = Checkpoint.find(shutil.copytree(finished_run, "run")).directory / name
    data = bytearray(path.read_bytes())
    data[data.rindex(b"1") if name.endswith("json") else -2] ^= 2
    path.write_bytes(data)
    if not name.startswith("training"):
        with pytest.raises(graphs.SpecError, match=f"{name}\n  this checkpoint is damaged"):
            graphs.load_policy("run")
    assert get_run_outcome(graphs.resume("run").folder) == get_run_outcome(finished_run)
    output = capsys.readouterr().err
    assert f"{path} is damaged (its checksum differs" in output
    assert "from step 40" in output
    assert [moved.read_bytes() for moved in Path("run").glob(f"checkpoints/damaged-*/*/{name}")] == [data]


def test_resume_without_valid_checkpoint_changes_nothing(finished_run):
    for path in shutil.copytree(finished_run, Path("run")).rglob("weights.safetensors"):
        path.unlink()
    with pytest.raises(graphs.SpecError, match="no checkpoint can be resumed: .*60.* is damaged .*40.*20"):
        graphs.resume("run")
    assert list(list_checkpoints(Path("run"))) == [20, 40, 60]


def test_full_disk_stops_run_and_keeps_last_checkpoint(finished_run, monkeypatch):
    write_bytes = Path.write_bytes

    def write_until_disk_is_full(path, data):
        if Path("run/checkpoints/step-000000020").exists():
            write_bytes(path, data[:99])
            raise OSError(errno.ENOSPC, "No space left on device")
        write_bytes(path, data)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", write_until_disk_is_full)
        with pytest.raises(graphs.RunError, match="at step 40: No space left on device; the last good .*20"):
            train(out="run", **FREQUENT_CHECKPOINTS)
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-000000020"]
    assert get_run_outcome(graphs.resume("run", quiet=True).folder) == get_run_outcome(finished_run)


def test_kill_before_first_checkpoint_does_not_block_directory():
    Path("run/checkpoints/.partial").mkdir(parents=True)
    Path("run/.lock").touch()
    assert train(out="run").summary["steps"] == 60


@pytest.mark.parametrize("spec", ["td3_pendulum", "her_bit_flip", "hiro_point_maze"])
def test_state_files_name_no_built_in_component_class(spec):
    for path in Checkpoint.find(train(spec)).directory.glob("*.json"):
        names = path.read_text().replace("components.envs.", "")
        assert "components." not in names
        assert "graphs." not in names
