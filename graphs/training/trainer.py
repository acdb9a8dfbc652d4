"""Training a graph through its phases, from the start or from a checkpoint."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import torch

from graphs.assembly.graph import Graph
from graphs.assembly.spec_files import collect_spec_files
from graphs.backends.emission import emit_event
from graphs.backends.protocol import Backend
from graphs.backends.selection import open_backend
from graphs.checkpoints.graph_state import GraphStateRecorder
from graphs.checkpoints.reader import Checkpoint
from graphs.checkpoints.training_state import CollectorState, TrainerState
from graphs.checkpoints.wrapper_section import read_loaded_wrapper_state, read_wrapper_section
from graphs.envs.creation import create_vector_env
from graphs.envs.vector_env import VectorEnv, VectorEnvOptions
from graphs.envs.wrapper_state import load_batch_wrapper_state, read_batch_wrapper_state
from graphs.errors import RunError, SpecError, describe_exception
from graphs.io import write_files, write_json
from graphs.reporting.graph_visualization import describe_wiring
from graphs.runtime.device_context import bind_device
from graphs.runtime.executor import GraphExecutor
from graphs.runtime.interpreter import UPDATE_COUNT
from graphs.seeding import ENV_STREAM, get_global_rng_state, set_global_rng_state
from graphs.spec.loader import Spec
from graphs.spec.settings import PhaseSettings
from graphs.training.callbacks.base import Callback, Record, RecordReason, RunContext
from graphs.training.callbacks.checkpoint import CheckpointCallback
from graphs.training.callbacks.evaluation import EvaluationCallback
from graphs.training.callbacks.metrics import MetricsCallback
from graphs.training.collector import Collector
from graphs.training.interrupts import InterruptHandler
from graphs.training.meter_readings import flush_meters
from graphs.training.run_directory import write_summary
from graphs.validation.validate import ValidatedSpec

_MIN_SECONDS_WORTH_SAVING = 10


@attrs.frozen
class ResumePoint:
    """Where a restored run continues."""

    state: TrainerState
    phase: PhaseSettings
    vector_env: VectorEnv | None
    """None before the first step."""
    env_reset_reason: str | None
    """Why the envs must start new episodes. None if they were restored."""


def make_env_seeds(spec: Spec, phase: PhaseSettings, *key: int) -> np.random.SeedSequence:
    """Return the seeds with which the training envs of `phase` are reset."""
    return np.random.SeedSequence([spec.run.seed, ENV_STREAM, spec.phases.index(phase), *key])


def create_training_envs(
    validated: ValidatedSpec, graph: Graph, phase: PhaseSettings, reports_task_reward: bool = True
) -> VectorEnv:
    """Create the training envs of `phase`."""
    reads_info = any("info" in event.variables_read for event in graph.phases[phase.name])
    options = VectorEnvOptions(graph.envs[phase.name], reads_info, reports_task_reward, graph.device)
    return create_vector_env(validated.env_factories[phase.name], phase.env.count, options)


class Trainer:
    """Steps a `Collector` for each phase, and pauses it for the callbacks. `callbacks` run after the built-in ones."""

    def __init__(self, run: RunContext, state_recorder: GraphStateRecorder, callbacks: Sequence[Callback] = ()) -> None:
        settings = run.graph.spec.run
        self._run = run
        self._checkpointing = CheckpointCallback(settings.checkpoint_every, state_recorder)
        run.callbacks = [
            EvaluationCallback(settings.eval_every),
            MetricsCallback(run.statistics.log_every),
            self._checkpointing,
            *callbacks,
        ]
        if run.checkpoint_directory:
            run.wrapper_state = read_wrapper_section(Checkpoint.read(run.checkpoint_directory))
        else:
            first_factory = run.validated.env_factories[run.graph.spec.phases[0].name]
            run.wrapper_state = read_loaded_wrapper_state(run.graph, first_factory)
        self._backend: Backend | None = None
        self._interrupts = InterruptHandler()

    def save_initial_checkpoint(self) -> None:
        """Write only the checkpoint of step 0, from which any machine can resume the run."""
        self._checkpointing.on_start(self._run, self._get_trainer_state(None))

    def train(self, resume_point: ResumePoint | None = None) -> dict[str, Any]:
        """Train to the end and return the summary. A summary and a report are written however the run ends."""
        run = self._run
        status = "interrupted"
        error_message = None
        try:
            with (
                self._interrupts.defer(),
                open_backend(
                    run.validated, run.graph, run.statistics.engine, run.directory, run.progress.log_once
                ) as self._backend,
                torch.no_grad(),
            ):
                self._start(resume_point)
                self._train_phases(resume_point)
            if self._interrupts.is_interrupted:
                raise KeyboardInterrupt
            status = "finished"
        except OSError as error:
            status = "failed"
            error_message = self._describe_write_error(error)
            raise RunError(error_message) from error
        except Exception as error:
            status = "failed"
            error_message = str(error) if isinstance(error, RunError) else describe_exception(error)
            raise
        finally:
            # A full disk must not hide the error that stopped the run.
            with contextlib.suppress(OSError, SpecError) if error_message else contextlib.nullcontext():
                summary = self._finish(status, error_message)
        return summary

    def _describe_write_error(self, error: OSError) -> str:
        run = self._run
        message = f"cannot write to {run.directory} at step {run.statistics.steps:,}: {error.strerror or error}"
        if run.checkpoint_directory is None:
            return f"{message}; nothing was saved"
        return f"{message}; the last good checkpoint is {run.checkpoint_directory}"

    def _start(self, resume_point: ResumePoint | None) -> None:
        run = self._run
        for warning in run.graph.list_warnings():
            run.progress.log_once(f"warning: {warning}")
        state = resume_point.state if resume_point else self._get_trainer_state(None)
        # The first checkpoint precedes all other files, so a directory that holds any of them can be resumed.
        self._checkpointing.on_start(run, state)
        for callback in run.callbacks:
            if callback is not self._checkpointing:
                callback.on_start(run, state)
        write_files(run.directory, collect_spec_files(run.graph.spec, run.graph.code))
        write_json(run.directory / "wiring.json", describe_wiring(run.validated))
        write_summary(run, "running")
        set_global_rng_state(state.rng)

    def _train_phases(self, resume_point: ResumePoint | None) -> None:
        run = self._run
        spec = run.graph.spec
        remaining_phases = spec.phases
        if resume_point and resume_point.state.collector:
            self._train_resumed_phase(resume_point, resume_point.state.collector)
            remaining_phases = spec.phases[spec.phases.index(resume_point.phase) + 1 :]
        for phase in remaining_phases:
            if self._interrupts.is_interrupted or run.statistics.steps >= spec.run.steps:
                break
            vector_env = create_training_envs(run.validated, run.graph, phase, run.statistics.reports_task_reward)
            with self._open_collector(phase, vector_env, run.statistics.steps) as collector:
                seeds = make_env_seeds(spec, phase)
                self._load_wrapper_state(vector_env, seeds)
                collector.start_episodes(seeds)
                self._train_phase(collector)

    def _load_wrapper_state(self, vector_env: VectorEnv, seeds: np.random.SeedSequence) -> None:
        load_batch_wrapper_state(
            vector_env, self._run.wrapper_state, seeds.generate_state(vector_env.num_envs).tolist()
        )

    @contextlib.contextmanager
    def _open_collector(self, phase: PhaseSettings, vector_env: VectorEnv, start_step: int) -> Iterator[Collector]:
        graph = self._run.graph
        validated = self._run.validated
        with contextlib.closing(vector_env):
            executor = GraphExecutor(
                graph,
                validated.prepare_events(graph, phase),
                lambda event: emit_event(validated, graph, event, self._backend),
                phase.env.count,
                training=True,
                explore=True,
            )
            executor.values[UPDATE_COUNT] = self._run.statistics.updates
            yield Collector(graph, phase, executor, vector_env, start_step)

    def _train_resumed_phase(self, resume_point: ResumePoint, state: CollectorState) -> None:
        graph = self._run.graph
        phase = resume_point.phase
        assert resume_point.vector_env is not None
        with self._open_collector(phase, resume_point.vector_env, state.start_step) as collector:
            for name, meter_state in resume_point.state.meters.items():
                if name in graph.meters:  # Opening the collector has created the meters of this phase.
                    graph.meters[name].load_state_dict(meter_state)
            collector.load_state(state)
            seeds = make_env_seeds(graph.spec, phase, collector.step_count)
            if resume_point.env_reset_reason:
                self._load_wrapper_state(resume_point.vector_env, seeds)
            if resume_point.env_reset_reason and not collector.is_finished:
                self._run.progress.warn(
                    f"{resume_point.env_reset_reason}, so every env starts a new episode, "
                    "and the run will differ from an uninterrupted one"
                )
                collector.start_episodes(seeds)
                for traits in graph.traits.values():
                    if traits.on_break:
                        bind_device(traits.on_break, graph.device)()
            elif state.is_finished and not collector.is_finished:  # The phase had ended, and has been extended.
                collector.start_episodes(seeds)
            reason = self._get_record_reason(collector)
            if reason != "interval" or collector.step_count >= self._get_next_record_step():
                self._record(collector, reason)
            if reason == "interval":
                self._train_phase(collector)

    def _train_phase(self, collector: Collector) -> None:
        progress = self._run.progress
        next_record_step = self._get_next_record_step()
        while True:
            try:
                collector.step()
                reason = self._get_record_reason(collector)
                needs_record = reason != "interval" or collector.step_count >= next_record_step
                if needs_record:
                    collector.vector_env.check_errors()
                    self._run.graph.check_errors()
            except RunError:
                with contextlib.suppress(RunError):  # Nothing is saved if the weights have diverged.
                    self._record(collector, "error")
                raise
            is_last = reason != "interval"
            progress.update(collector.step_count, force=is_last)
            if self._backend and not is_last and collector.is_first_scheduled_run_next():
                self._save_before_build(collector)
            if needs_record:
                self._record(collector, reason)
                next_record_step = self._get_next_record_step()
            if is_last:
                return

    def _save_before_build(self, collector: Collector) -> None:
        """Save a slow warm-up. An interrupt during a build abandons its iteration, and can save nothing."""
        run = self._run
        if run.elapsed_seconds < _MIN_SECONDS_WORTH_SAVING:
            return
        run.wrapper_state |= read_batch_wrapper_state(collector.vector_env)
        self._checkpointing.save_without_record(run, collector, self._get_trainer_state(collector))

    def _get_record_reason(self, collector: Collector) -> RecordReason:
        if self._interrupts.is_interrupted:
            return "interrupt"
        if collector.is_finished or collector.step_count >= self._run.graph.spec.run.steps:
            return "phase_end"
        return "interval"

    def _get_next_record_step(self) -> int:
        step = self._run.statistics.steps
        intervals = [callback.interval for callback in self._run.callbacks if callback.interval]
        return min((step // interval + 1) * interval for interval in intervals)

    def _get_trainer_state(self, collector: Collector | None, is_mid_step: bool = False) -> TrainerState:
        return TrainerState(
            statistics=copy.deepcopy(self._run.statistics),
            meters={name: meter.state_dict() for name, meter in self._run.graph.meters.items()},
            collector=collector.get_state() if collector else None,
            rng=get_global_rng_state(),
            is_mid_step=is_mid_step,
        )

    def _record(self, collector: Collector, reason: RecordReason) -> None:
        run = self._run
        record = self._create_record(collector, reason)
        with contextlib.ExitStack() as stack:  # It calls each of them, in order, even if one raises.
            for callback in reversed(run.callbacks):
                stack.callback(callback.on_record, run, record)

    def _create_record(self, collector: Collector, reason: RecordReason) -> Record:
        """Flush the meters and the finished episodes into a record, and update the run's statistics."""
        statistics = self._run.statistics
        trainer_state = self._get_trainer_state(collector, is_mid_step=reason == "error")
        step = collector.step_count
        previous_step = statistics.steps
        statistics.steps = step
        statistics.updates = collector.update_count
        statistics.phases.setdefault(collector.phase.name, {"start": collector.start_step})["end"] = step
        metrics, histograms = flush_meters(self._run.graph, step)
        episode_metrics, discarded_steps = collector.flush_episodes()
        metrics |= episode_metrics
        if discarded_steps:
            self._run.progress.warn(
                "the simulation became unstable; such steps end their episode and are not learned from"
            )
            statistics.discarded_steps += discarded_steps
        vector_env = collector.vector_env
        # After an error, a remote env may have exited or have a response pending.
        if reason != "error" or not collector.phase.env.remote:
            self._run.wrapper_state |= read_batch_wrapper_state(vector_env)
        return Record(reason, collector.phase.name, previous_step, step, trainer_state, vector_env, metrics, histograms)

    def _finish(self, status: str, error_message: str | None) -> dict[str, Any]:
        from graphs.reporting.html_report import write_report  # Matplotlib is slow to import.

        run = self._run
        for callback in run.callbacks:
            callback.on_finish()
        if not (run.directory / "wiring.json").exists():
            return {}
        summary = write_summary(run, status, error_message)
        report_path = write_report([run.directory])
        run.progress.log_once(
            f"{status} at step {run.statistics.steps:,}: checkpoint {run.checkpoint_directory}, report {report_path}"
        )
        return summary
