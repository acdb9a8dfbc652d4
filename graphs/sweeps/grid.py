"""Expanding specs, a grid and seeds into validated trials, each with its own run directory."""

import hashlib
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import attrs

from graphs.assembly.spec_files import collect_spec_files
from graphs.checkpoints.layout import list_checkpoints
from graphs.errors import SpecError
from graphs.spec.loader import Spec, load_spec
from graphs.spec.overrides import read_overrides
from graphs.spec.yaml_io import format_inline, parse_yaml
from graphs.training.train import check_spec, prepare_run
from graphs.validation.validate import ValidatedSpec

MAX_RUNS = 10_000
_MAX_NAME_LENGTH = 120


@attrs.frozen
class Trial:
    """One run of a sweep. `spec` has the trial's seed; `validated` is shared by all seeds of its configuration."""

    run_directory: Path
    spec: Spec
    validated: ValidatedSpec

    def find_latest_checkpoint(self) -> Path | None:
        """Return the directory of the trial's newest checkpoint, or None if it has not been prepared."""
        checkpoints = list_checkpoints(self.run_directory)
        return checkpoints[max(checkpoints)] if checkpoints else None

    def require_compatible_directory(self) -> None:
        """Reject a `run_directory` that already contains a run of a different spec or different user code."""
        checkpoint = self.find_latest_checkpoint()
        if checkpoint is None:
            return
        for name, expected_content in collect_spec_files(self.spec, self.validated.dry_run_graph.code).items():
            path = checkpoint / name
            if not path.is_file() or path.read_bytes() != expected_content:
                raise SpecError(
                    f"this directory contains a run with a different {name}, and was not modified; "
                    "choose another --out",
                    self.run_directory,
                )

    def prepare(self, eager: bool) -> None:
        """Write the trial's initial checkpoint, which a worker resumes, unless it already has a checkpoint."""
        if self.find_latest_checkpoint() is None:
            prepare_run(self.validated, self.spec, self.run_directory, eager)


def plan_trials(
    specs: Sequence[str | os.PathLike[str]],
    seed_count: int,
    grid: Sequence[str],
    overrides: Sequence[str],
    sweep_directory: Path,
) -> list[Trial]:
    """Validate every combination of `specs` and `grid` with `overrides`, and return `seed_count` trials of each.

    The trials are ordered by seed, so that an interrupted sweep has results for every configuration.
    """
    grid_points = itertools.product(*map(_parse_grid_axis, grid))
    limited_points = list(itertools.islice(grid_points, MAX_RUNS + 1))
    if len(specs) * len(limited_points) * seed_count > MAX_RUNS:
        raise SpecError(f"a sweep may have at most {MAX_RUNS:,} runs; split it")
    trials: dict[str, Trial] = {}
    for source, grid_point in itertools.product(specs, limited_points):
        config_overrides = _complete_overrides(source, [*overrides, *grid_point])
        validated = check_spec(source, config_overrides)
        if ":" in validated.dry_run_graph.spec.run.device:
            raise SpecError("a sweep assigns one GPU to each run; set run.device to cuda, without an index")
        for seed in range(seed_count):
            spec = load_spec(source, [*config_overrides, f"run.seed={seed}"])
            name = _make_directory_name(spec.name, grid_point, seed)
            if name in trials:
                raise SpecError(f"two of the specs are named {spec.name}; rename one, or pass it only once")
            trials[name] = Trial(sweep_directory / name, spec, validated)
    return sorted(trials.values(), key=lambda trial: trial.spec.run.seed)


def _parse_grid_axis(text: str) -> list[str]:
    """Expand `KEY=A,B` to the distinct overrides `KEY=A` and `KEY=B`."""
    key, _, values_text = text.partition("=")
    key = key.strip()
    source = f"--grid {text}"
    values = parse_yaml(f"[{values_text}]", source).to_plain()
    if not values:
        raise SpecError("a grid is KEY=A,B with at least one value, such as params.lr=1e-3,3e-4", source)
    if key == "run.seed":
        raise SpecError("run.seed cannot be a grid axis; use --seeds N", source)
    return list(dict.fromkeys(f"{key}={format_inline(value)}" for value in values))


def _complete_overrides(source: str | os.PathLike[str], overrides: list[str]) -> list[str]:
    """Reject `overrides` that set the seed, and add a sweep's default thread count if the spec sets none."""
    if "seed" in read_overrides(overrides).get_section("run"):
        raise SpecError("a sweep sets run.seed itself; use --seeds N")
    if load_spec(source, overrides).run.threads is None:
        # Concurrent single-threaded runs use the CPUs more efficiently than one multithreaded run.
        return [*overrides, "run.threads=1"]
    return overrides


def _make_directory_name(spec_name: str, grid_point: Sequence[str], seed: int) -> str:
    """Return a name such as `sac_pendulum,lr=0.001,seed=0`. If it has to be sanitized, a hash keeps it unique."""
    exact_name = ",".join(part.removeprefix("params.").replace(", ", ",") for part in (spec_name, *grid_point))
    name = re.sub(r"[^a-z0-9_.,=-]+", "_", exact_name.replace('"', "").lower())
    name = name.lstrip(".-")[:_MAX_NAME_LENGTH]
    if name != exact_name:
        name += f"-{hashlib.sha256(exact_name.encode()).hexdigest()[:6]}"
    return f"{name},seed={seed}"
