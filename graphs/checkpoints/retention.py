"""Deleting the checkpoints that a run no longer needs."""

import contextlib
import shutil
from pathlib import Path

from graphs.checkpoints.layout import list_checkpoints
from graphs.checkpoints.reader import Checkpoint
from graphs.errors import SpecError


class CheckpointPruner:
    """Keeps the newest `keep_count` checkpoints of a run, or all if that is 0, and the best and last of each phase.

    Each record is read once. A checkpoint that cannot be read is never deleted.
    """

    def __init__(self, run_directory: Path, keep_count: int) -> None:
        self._keep_count = keep_count
        self._checkpoints: dict[int, Checkpoint] = {}
        for step, directory in list_checkpoints(run_directory).items():
            if keep_count or not step:
                with contextlib.suppress(SpecError):
                    self._checkpoints[step] = Checkpoint.read(directory)
        for leftover in run_directory.glob("checkpoints/.dropped*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def add_and_prune(self, directory: Path) -> list[OSError]:
        """Register the checkpoint just written to `directory`, and delete those that it makes unnecessary.

        Return the errors of the deletions that failed. Those are tried again at the next call.
        """
        newest = Checkpoint.read(directory)
        self._checkpoints[newest.step] = newest
        errors = []
        for step in self._list_unneeded_steps():
            try:
                drop_checkpoint(self._checkpoints[step].directory)
            except FileNotFoundError:
                pass
            except OSError as error:
                errors.append(error)
                continue
            del self._checkpoints[step]
        return errors

    def _list_unneeded_steps(self) -> list[int]:
        """The checkpoint of step 0 is needed only until there is another."""
        if not self._keep_count:
            return [0] if 0 in self._checkpoints and len(self._checkpoints) > 1 else []
        checkpoints = [checkpoint for step, checkpoint in self._checkpoints.items() if step]
        if not checkpoints:
            return []
        retained = checkpoints[-self._keep_count :]
        for phase in {checkpoint.phase for checkpoint in checkpoints}:
            in_phase = [checkpoint for checkpoint in checkpoints if checkpoint.phase == phase]
            retained.append(in_phase[-1])
            retained.append(max(in_phase, key=Checkpoint.get_ranking_key))
        return sorted(self._checkpoints.keys() - {checkpoint.step for checkpoint in retained})


def drop_checkpoint(directory: Path) -> None:
    """Delete a checkpoint. It is renamed first, so that a partly deleted one is never listed."""
    dropped_directory = directory.with_name(f".dropped-{directory.name}")
    shutil.rmtree(dropped_directory, ignore_errors=True)
    directory.rename(dropped_directory)
    # On NFS, a file that any process has open cannot be deleted. `CheckpointPruner` removes what is left.
    shutil.rmtree(dropped_directory, ignore_errors=True)
