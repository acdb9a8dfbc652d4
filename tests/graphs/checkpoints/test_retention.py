import errno
from pathlib import Path
from unittest import mock

import psutil
import pytest

import graphs
from graphs.checkpoints.layout import list_checkpoints
from graphs.checkpoints.reader import Checkpoint
from graphs.training.callbacks.base import Callback
from tests.graphs.specs import make_counter_spec
from tests.helpers import train


def test_pruning_keeps_newest_and_best_and_last_of_every_phase(monkeypatch):
    scores = iter([1, 5, 2, 0, 1, 9, 3, 3, 3, 3, 3, 3])
    monkeypatch.setattr("graphs.inference.evaluation.summarize_episodes", lambda _: {"return_mean": next(scores)})
    settings = {"steps": 24, "eval_every": 2, "checkpoint_every": 2, "eval_episodes": 1}
    run = graphs.train(make_counter_spec(run=settings, phases={"a": {"steps": 8}, "b": {}}), eager=True, quiet=True)
    assert list(list_checkpoints(run.folder)) == [4, 8, 12, 20, 22, 24]
    assert Checkpoint.find(run, "best").step == 12


@pytest.mark.parametrize("keep_count", [0, 100])
def test_pruning_reads_every_record_once(keep_count):
    settings = {"steps": 20, "checkpoint_every": 1, "keep_checkpoints": keep_count, "eval_episodes": 0}
    with mock.patch.object(Checkpoint, "read", wraps=Checkpoint.read) as read:
        run = graphs.train(make_counter_spec(run=settings), eager=True, quiet=True)
    assert list(list_checkpoints(run.folder)) == list(range(1, 21))
    assert read.call_count == 21


def test_pruning_error_does_not_stop_run_and_is_retried(monkeypatch, capsys):
    rename = Path.rename

    def rename_unless_busy(path, target):
        if path.name == "step-000000002" and not path.with_name("step-000000008").exists():
            raise OSError(errno.EBUSY, "Device or resource busy", str(path))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_unless_busy)
    settings = {"steps": 10, "checkpoint_every": 2, "keep_checkpoints": 1, "eval_episodes": 0}
    run = graphs.train(make_counter_spec(run=settings), eager=True)
    assert list(list_checkpoints(run.folder)) == [10]
    assert "cannot delete the old checkpoint" in capsys.readouterr().err


def test_resume_closes_checkpoint_before_training():
    open_files = []

    class OpenFileRecorder(Callback):
        def on_metrics(self, row):
            open_files.extend(file.path for file in psutil.Process().open_files())

    graphs.resume(train(), 80, quiet=True, callbacks=[OpenFileRecorder()])
    assert any(path.endswith("metrics.jsonl") for path in open_files)
    assert [path for path in open_files if "checkpoints" in Path(path).parts] == []
