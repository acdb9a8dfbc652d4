"""Continuing a run from its latest valid checkpoint."""

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from components.serialization import SerializedState
from graphs.assembly.env_files import EnvFiles
from graphs.assembly.graph import Graph
from graphs.backends.cpu.autotune import use_threads
from graphs.checkpoints import layout
from graphs.checkpoints.env_state import restore_envs
from graphs.checkpoints.graph_state import COMPONENTS_SECTION, GraphStateRecorder, report_state_errors, restore_graph
from graphs.checkpoints.reader import Checkpoint, CorruptCheckpointError
from graphs.checkpoints.stored_files import restore_run_files, verify_env_files
from graphs.checkpoints.training_state import ENVS_SECTION, TRAINER_SECTION, TrainerState
from graphs.checkpoints.trust import get_spec_path, is_trusted
from graphs.envs.vector_env import VectorEnv
from graphs.errors import SpecError
from graphs.io import expand_user_path
from graphs.runtime.torch_settings import disable_distribution_validation
from graphs.seeding import TRAINING_STREAM, fork_seeded_rng
from graphs.spec.loader import Spec
from graphs.spec.settings import PhaseSettings
from graphs.training.callbacks.base import Callback, RunContext
from graphs.training.progress import Progress
from graphs.training.run_directory import lock_directory, read_finished_summary
from graphs.training.train import Run
from graphs.training.trainer import ResumePoint, Trainer, create_training_envs, make_env_seeds
from graphs.validation.device_check import select_resume_device
from graphs.validation.validate import ValidatedSpec, validate_spec


def resume(
    run: str | os.PathLike[str],
    steps: int | None = None,
    *,
    eager: bool = False,
    quiet: bool = False,
    trust: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Continue `run` to its end, or to `steps`. On one machine, it ends bit for bit as an uninterrupted run does.

    Code that the run names is executed only if this user trained it, or with `trust=True`.
    """
    start_time = time.monotonic()
    directory = expand_user_path(run)
    if not layout.list_checkpoints(directory):
        reason = (
            "this is one checkpoint" if (directory / layout.RECORD_FILE).exists() else "there is no checkpoint here"
        )
        raise SpecError(f"{reason}; give the directory of a run, such as runs/dads_ant-1", directory)
    with lock_directory(directory), disable_distribution_validation(), contextlib.ExitStack() as stack:
        with contextlib.ExitStack() as checkpoint_files:
            checkpoint, sections, corrupt = _open_latest_valid_checkpoint(directory, trust, checkpoint_files)
            is_code_trusted = trust or is_trusted(checkpoint.directory)
            checkpoint_files.enter_context(restore_run_files(directory, checkpoint, is_code_trusted))
            spec = _load_spec_to_resume(directory, checkpoint, trust, steps)
            with report_state_errors(checkpoint.directory):
                state = TrainerState.deserialize(sections[TRAINER_SECTION])
            statistics = state.statistics
            progress = stack.enter_context(Progress(statistics.name, spec.run.steps, quiet, checkpoint.step))
            summary = read_finished_summary(directory)
            if summary and summary["steps"] == checkpoint.step and (steps is None or steps <= checkpoint.step):
                progress.log_once(
                    f"{directory} finished at step {checkpoint.step:,}; to train it further, give more --steps"
                )
                return Run(directory, summary)
            validated = validate_spec(spec, is_code_trusted)
            _require_same_envs(validated.dry_run_graph, checkpoint)
            device = select_resume_device(validated, progress.log_once)
            stack.enter_context(fork_seeded_rng(spec.run.seed, TRAINING_STREAM))
            graph = validated.build(device=device)
            state_recorder = GraphStateRecorder(graph, validated.initial_state)
            with use_threads(statistics.engine["threads"]):  # A batched simulator takes its thread count from torch.
                resume_point = _restore_training(validated, graph, checkpoint, sections, state)
        if eager and statistics.engine["compiled"]:
            progress.log_once("warning: this run was compiled, so its eager part will differ from that by rounding")
            statistics.engine["compiled"] = False
        for path, error in corrupt.items():
            new_path = path.rename(Path(tempfile.mkdtemp(prefix="damaged-", dir=path.parent)) / path.name)
            progress.log_once(f"warning: {error.reason}, so an older checkpoint is used; that one is now {new_path}")
        progress.log_once(f"resuming {statistics.name} in {directory} from step {checkpoint.step:,}")
        start_time -= statistics.seconds
        context = RunContext(validated, graph, directory, progress, statistics, start_time, checkpoint.directory)
        return Run(directory, Trainer(context, state_recorder, callbacks).train(resume_point))


def _require_same_envs(graph: Graph, checkpoint: Checkpoint) -> None:
    """Raise `SpecError` if an env now has another observation shape or position than `checkpoint` recorded."""
    for name, trained in checkpoint.envs.items():
        current = graph.envs.get(name, trained)
        for description, trained_value, value in (
            ("observation shape", trained.observation_space.shape, current.observation_space.shape),
            ("position indices", trained.position or current.position, current.position),
        ):
            if value != trained_value:
                raise SpecError(
                    f"the env '{trained.id}' was trained with the {description} {trained_value}, and now has {value}; "
                    "resume with the package versions in summary.json, or start a new run",
                    checkpoint.directory,
                )


def _restore_training(
    validated: ValidatedSpec,
    graph: Graph,
    checkpoint: Checkpoint,
    sections: Mapping[str, SerializedState],
    state: TrainerState,
) -> ResumePoint:
    """Restore the newly built `graph`, and create and restore the envs of the checkpoint's phase."""
    restore_graph(graph, checkpoint, [sections[COMPONENTS_SECTION]])
    phase = next(phase for phase in graph.spec.phases if phase.name == checkpoint.phase)
    if state.collector is None:
        return ResumePoint(state, phase, None, None)
    vector_env = _open_reset_envs(validated, graph, phase, state)
    if state.is_mid_step:
        return ResumePoint(state, phase, vector_env, "this checkpoint was saved at an error, in the middle of a step")
    errors = restore_envs(vector_env, sections[ENVS_SECTION], checkpoint.format_version)
    if not errors:
        return ResumePoint(state, phase, vector_env, None)
    # Some layers are half restored. New envs get only those that can be, such as a wrapper's statistics.
    vector_env.close()
    vector_env = _open_reset_envs(validated, graph, phase, state)
    restore_envs(vector_env, sections[ENVS_SECTION], checkpoint.format_version, skipped_layers=list(errors))
    return ResumePoint(state, phase, vector_env, f"the env cannot be restored ({next(iter(errors.values()))})")


def _open_reset_envs(validated: ValidatedSpec, graph: Graph, phase: PhaseSettings, state: TrainerState) -> VectorEnv:
    """Many envs create some of their attributes in `reset`."""
    vector_env = create_training_envs(validated, graph, phase, state.statistics.reports_task_reward)
    try:
        vector_env.reset(make_env_seeds(graph.spec, phase).generate_state(vector_env.num_envs).tolist())
    except BaseException:
        vector_env.close()
        raise
    return vector_env


def _open_latest_valid_checkpoint(
    directory: Path, trust: bool, stack: contextlib.ExitStack
) -> tuple[Checkpoint, dict[str, SerializedState], dict[Path, CorruptCheckpointError]]:
    """Return the checkpoint, its training state, which `stack` closes, and the errors of all later checkpoints."""
    corrupt: dict[Path, CorruptCheckpointError] = {}
    for path in reversed(layout.list_checkpoints(directory).values()):
        try:
            checkpoint = Checkpoint.read(path)
            if not checkpoint.has_state(layout.TRAINING_STATE):
                raise SpecError(
                    f"this checkpoint has format {checkpoint.format_version}, which holds no replay and cannot be "
                    "resumed; start a new run from its weights with `load`",
                    path,
                )
            verify_env_files(checkpoint, "; if it was edited, undo the edit", allow_missing=False)
            get_spec_path(checkpoint, trust)
            for name in (layout.WEIGHTS_FILE, *layout.get_state_filenames(layout.ACTING_STATE)):
                checkpoint.verify_file(name)
            return checkpoint, stack.enter_context(checkpoint.open_state(layout.TRAINING_STATE, directory)), corrupt
        except CorruptCheckpointError as error:
            corrupt[path] = error
    reasons = "; ".join(error.reason for error in corrupt.values())
    raise SpecError(f"no checkpoint can be resumed: {reasons}", directory)


def _load_spec_to_resume(directory: Path, checkpoint: Checkpoint, trust: bool, steps: int | None) -> Spec:
    """Return the checkpoint's spec, ending at `steps` or else where the run was last asked to end.

    It reads the code and env files in `directory`, since pruning will delete the checkpoint's.
    """
    load_stored_spec = functools.partial(
        checkpoint.load_spec, get_spec_path(checkpoint, trust), files_directory=directory
    )
    spec = load_stored_spec()
    if steps is not None and steps < min(checkpoint.step, spec.run.steps):
        message = f"the run has already taken {checkpoint.step:,} steps, and can only be made longer"
        raise SpecError(message, f"--steps {steps}")
    current_path = directory / layout.SPEC_FILE
    if current_path.exists():
        current = checkpoint.load_spec(current_path)
        expected = load_stored_spec(_get_step_overrides(spec, current.run.steps))
        if _get_stored_form(current) != _get_stored_form(expected):
            raise SpecError(
                "this differs from the spec that was trained, and a run cannot change midway. "
                "To resume, undo the edit or remove the file; to use it, train it as a new run",
                current_path,
            )
        steps = steps or current.run.steps
    return load_stored_spec(_get_step_overrides(spec, steps or spec.run.steps))


def _get_stored_form(spec: Spec) -> object:
    """Return `spec` as plain data that does not depend on the directory of its env files."""
    return EnvFiles(spec, {}).rewrite_spec(spec.tree).to_plain()


def _get_step_overrides(spec: Spec, steps: int) -> dict[str, object]:
    """The last phase loses its budget. Percentages in a stored spec are already steps, so schedules do not change."""
    if steps == spec.run.steps:
        return {}
    overrides: dict[str, object] = {"run.steps": steps}
    last_phase = spec.phases[-1]
    budgets = {"steps": last_phase.steps, "episodes": last_phase.episodes}
    if removed_budgets := {key: None for key, budget in budgets.items() if budget}:
        overrides["phases"] = {last_phase.name: removed_budgets}
    return overrides
