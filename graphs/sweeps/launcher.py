"""Running a sweep. Each trial is one Ray task that resumes its run directory, so a retry starts from a checkpoint."""

import collections
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from graphs import ray_cluster
from graphs.checkpoints import trust
from graphs.errors import RunError, SpecError, describe_exception
from graphs.io import expand_user_path
from graphs.reporting.html_report import write_report
from graphs.reporting.output_files import validate_report_path
from graphs.sweeps.directory_sync import DirectorySyncClient, FileServer
from graphs.sweeps.grid import Trial, plan_trials
from graphs.training.callbacks.base import Callback
from graphs.training.progress import Progress
from graphs.training.resume import resume
from graphs.training.run_directory import lock_directory, read_finished_summary, read_summary
from graphs.training.train import check_device

_MAX_RETRIES = 5


@attrs.frozen
class Sweep:
    """The result of `sweep`: the directory of every run, and the path of the joint report."""

    run_directories: list[Path]
    report: Path


def sweep(
    specs: Sequence[str | os.PathLike[str]],
    seeds: int,
    grid: Sequence[str] = (),
    overrides: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    *,
    address: str | None = None,
    eager: bool = False,
    quiet: bool = False,
) -> Sweep:
    """Train each of `specs` at every point of `grid`, on seeds 0 to `seeds` - 1, and write a joint report.

    `grid` has strings of the form `KEY=A,B`, and `overrides` of the form `KEY=VALUE`. Runs already in the directory
    `out` are resumed, or skipped if they have finished. `address` is that of a Ray cluster; by default a private one
    is started. Raises `RunError` after all runs have ended if any of them failed.
    """
    ray_cluster.require_ray(address)
    sweep_directory = expand_user_path(out or Path("runs") / f"sweep-{Path(specs[0]).stem}").absolute()
    report_path = sweep_directory / "report.html"
    trials = plan_trials(specs, seeds, grid, overrides, sweep_directory)
    for trial in trials:
        trial.require_compatible_directory()
    if address is None:
        for validated in {id(trial.validated): trial.validated for trial in trials}.values():
            check_device(validated)
    run_directories = [trial.run_directory for trial in trials]
    validate_report_path(report_path, run_directories)
    sweep_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(sweep_directory), Progress(sweep_directory.name, len(trials), quiet, unit="runs") as progress:
        for trial in trials:
            trial.prepare(eager)
        pending = [trial for trial in trials if not read_finished_summary(trial.run_directory)]
        progress.log_once(f"{len(trials)} runs in {sweep_directory}, of which {len(pending)} are pending")
        failures = _run_trials(pending, address, progress, len(trials)) if pending else []
        started_directories = [directory for directory in run_directories if (directory / "summary.json").exists()]
        if started_directories:
            write_report(started_directories, report_path)
            progress.log_once(f"report {report_path}")
    if failures:
        summary = f"{len(failures)} of {len(trials)} runs failed; repeat the command to retry them"
        raise RunError("\n".join([summary, *failures]))
    return Sweep(run_directories, report_path)


def _run_trials(trials: list[Trial], address: str | None, progress: Progress, total_count: int) -> list[str]:
    """Run `trials`, the unfinished ones of `total_count`, on Ray. Returns a message for each that failed."""
    needs_gpu = any(trial.spec.run.device != "cpu" for trial in trials)
    gpu_count = torch.cuda.device_count() if needs_gpu else 0
    with ray_cluster.connect_to_ray(address, gpu_count) as ray:
        if address is None:
            _require_enough_cpus(ray, trials)
        # The actor lives only as long as a handle to it does.
        file_server = _start_file_server(ray) if address or len(ray.nodes()) > 1 else None
        submitters = {trial.run_directory: _make_submitter(ray, trial, file_server) for trial in trials}
        failures = []
        completed_count = total_count - len(trials)
        for run_directory, error_message in _run_with_retries(ray, submitters):
            name = run_directory.name
            for warning in read_summary(run_directory).get("warnings", []):
                progress.warn(f"{name}: {warning}")
            if error_message:
                failures.append(f"{name}: {error_message}")
                progress.log_once(f"{name} failed: {error_message}")
            else:
                progress.log_once(f"{name} finished")
            completed_count += 1
            progress.update(completed_count)
        return failures


def _run_with_retries(ray: Any, submitters: dict[Path, Callable[[], Any]]) -> Iterator[tuple[Path, str | None]]:
    """Submit every run, again if its worker is lost, and yield its directory and error message when it has ended."""
    directories_by_future = {submit(): run_directory for run_directory, submit in submitters.items()}
    loss_counts: collections.Counter[Path] = collections.Counter()
    while directories_by_future:
        (future,), _ = ray.wait(list(directories_by_future))
        run_directory = directories_by_future.pop(future)
        try:
            error_message = ray.get(future)
        except ray.exceptions.RayError as error:
            loss_counts[run_directory] += 1
            if loss_counts[run_directory] <= _MAX_RETRIES:
                directories_by_future[submitters[run_directory]()] = run_directory
                continue
            reason = str(error).strip().splitlines()[-1]
            if isinstance(error, ray.exceptions.OutOfMemoryError):
                reason = "its node ran out of memory; use a smaller replay, or raise run.threads to run fewer at once"
            error_message = f"its worker was lost, or could not start, {_MAX_RETRIES + 1} times: {reason}"
        yield run_directory, error_message


def _require_enough_cpus(ray: Any, trials: list[Trial]) -> None:
    """Reject a trial with more threads than any node has CPUs, which Ray would never schedule."""
    cpu_count = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
    max_threads = max(trial.spec.run.threads or 1 for trial in trials)
    if max_threads > cpu_count:
        raise SpecError(
            f"a run requests {max_threads} threads, and this machine has {cpu_count:.0f} CPUs; lower run.threads"
        )


def _start_file_server(ray: Any) -> Any:
    """Start a `FileServer` actor on the driver node, and return its handle."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    on_driver_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(FileServer).options(num_cpus=0, scheduling_strategy=on_driver_node).remote()


def _make_submitter(ray: Any, trial: Trial, file_server: Any) -> Callable[[], Any]:
    """Return a function that submits the task of `trial`, and returns its future."""
    checkpoint = trial.find_latest_checkpoint()
    is_trusted = checkpoint is not None and trust.is_trusted(checkpoint)
    # Ray would wait forever for a GPU that the cluster lacks. Without the request, the run reports the error.
    needs_gpu = trial.spec.run.device != "cpu"
    gpu_count = int(needs_gpu and any(node["Resources"].get("GPU") for node in ray.nodes()))
    # With any `max_retries` but 0, Ray retries a task that was killed for memory without limit.
    task = ray.remote(_run_trial).options(num_cpus=trial.spec.run.threads, num_gpus=gpu_count, max_retries=0)
    driver_node_id = ray.get_runtime_context().get_node_id()
    return functools.partial(task.remote, trial.run_directory, is_trusted, driver_node_id, file_server)


class _UploadCallback(Callback):
    """Copies a run's new files to the driver node after each checkpoint."""

    def __init__(self, client: DirectorySyncClient) -> None:
        self._client = client

    def on_checkpoint(self, path: Path) -> None:
        self._client.upload_changes()


def _run_trial(run_directory: Path, is_trusted: bool, driver_node_id: str, file_server: Any) -> str | None:
    """Resume `run_directory` in a Ray worker, on a synchronized copy if the worker is not on the driver node.

    Returns the error message if the run fails. A task is retried only if its process dies.
    """
    import ray

    def call_server(method_name: str, *arguments: Any) -> Any:
        return ray.get(getattr(file_server, method_name).remote(*arguments))

    if ray.get_runtime_context().get_node_id() == driver_node_id:
        return _try_resume(run_directory, is_trusted, [])
    with tempfile.TemporaryDirectory() as scratch_directory:
        client = DirectorySyncClient(call_server, run_directory, Path(scratch_directory))
        try:
            return _try_resume(client.local_directory, is_trusted, [_UploadCallback(client)])
        finally:
            client.upload_changes()


def _try_resume(run_directory: Path, is_trusted: bool, callbacks: list[Callback]) -> str | None:
    try:
        resume(run_directory, quiet=True, trust=is_trusted, callbacks=callbacks)
    except (RunError, SpecError) as error:
        return str(error)
    except Exception as error:
        return describe_exception(error)
    return None
