"""Logging rows of metrics to metrics.jsonl and TensorBoard."""

import contextlib
import json
import os
from typing import BinaryIO

from graphs.checkpoints.training_state import TrainerState
from graphs.training.callbacks.base import Callback, Record, RunContext


class MetricsCallback(Callback):
    """Writes a row for each record, and asks for one every `interval` steps."""

    def __init__(self, interval: int) -> None:
        self.interval = interval
        self._resources = contextlib.ExitStack()
        self._is_open = False

    def on_start(self, run: RunContext, state: TrainerState) -> None:
        from torch.utils.tensorboard import SummaryWriter  # It is slow to import, and `check` does not need it.

        first_step = state.collector.step if state.collector else 0
        self._file = self._resources.enter_context((run.directory / "metrics.jsonl").open("a+b"))
        _truncate_rows(self._file, first_step)
        self._tensorboard = self._resources.enter_context(SummaryWriter(str(run.directory), purge_step=first_step))
        self._is_open = True

    def on_record(self, run: RunContext, record: Record) -> None:
        if record.step == record.previous_step:
            return
        values = {"updates": run.statistics.updates} | record.metrics
        seconds = run.elapsed_seconds
        row = {"step": record.step, "seconds": seconds, "phase": record.phase} | values
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()
        for name, value in ({"seconds": seconds} | values).items():
            self._tensorboard.add_scalar(name, value, record.step)
        for name, samples in record.histograms.items():
            self._tensorboard.add_histogram(name, samples, record.step)
        for callback in run.callbacks:
            callback.on_metrics(row)

    def on_before_checkpoint(self) -> None:
        """Flush to the disk, so that no checkpoint can be ahead of the rows."""
        if self._is_open:
            os.fsync(self._file.fileno())
            self._tensorboard.flush()

    def on_finish(self) -> None:
        self._is_open = False
        self._resources.close()


def _truncate_rows(file: BinaryIO, first_step: int) -> None:
    """Remove an incomplete last row, and the rows from `first_step` on, which a resumed run writes again."""
    file.seek(0)
    size = 0
    for line in file:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if not line.endswith(b"\n") or json.loads(line)["step"] >= first_step:
                break
        size += len(line)
    file.truncate(size)
    file.seek(size)
