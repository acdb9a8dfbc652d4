"""Runs generated components eagerly, compiled, resumed and as a loaded policy, and compares their outputs."""

import contextlib
import contextvars
import random
import tempfile
from pathlib import Path
from unittest import mock

import attrs
import gymnasium

import graphs
from graphs.backends.cpu.backend import CpuBackend
from graphs.training.callbacks.base import Callback
from graphs.training.callbacks.metrics import MetricsCallback
from tests import envs  # noqa: F401 (registers the test envs)
from tests.graphs.backends.component_generator import STEP_COUNT, generate_case, write_spec
from tests.helpers import FxInterpreterBackend

RECORDS = contextvars.ContextVar("records")
"""The list to which the generated specs append `(training, case name, value)`. Guards do not look inside it."""

_KERNEL_CALL = (None, None, "kernel")


@attrs.define
class Outputs:
    """By case name, the pairs of a value and whether a kernel ran just before it was recorded."""

    training: dict
    acting: dict

    @classmethod
    def from_records(cls, records):
        outputs = cls({}, {})
        for previous, (training, name, value) in zip([None, *records], records, strict=False):
            if name:
                by_name = outputs.training if training else outputs.acting
                by_name.setdefault(name, []).append((value, previous is _KERNEL_CALL))
        return outputs


@attrs.define
class Comparison:
    disagreements: list[str] = attrs.field(factory=list)
    compiled_count: int = 0
    """The number of cases that ran as a kernel at least once."""
    fallback_count: int = 0
    """The number of those that ran eagerly later."""


class _DiscardDryRun(Callback):
    def on_start(self, run, state):
        RECORDS.get().clear()


def _create_recording_kernel(backend, *arguments):
    kernel = FxInterpreterBackend.create_kernel(backend, *arguments)

    def run_kernel(inputs):
        RECORDS.get().append(_KERNEL_CALL)
        return kernel(inputs)

    return run_kernel


@contextlib.contextmanager
def _mock_slow_services(directory):
    with (
        mock.patch.multiple(CpuBackend, create_kernel=_create_recording_kernel, compiles_all_regions=True),
        mock.patch.multiple(MetricsCallback, on_start=Callback.on_start, on_record=Callback.on_record),
        mock.patch.object(MetricsCallback, "on_before_checkpoint", Callback.on_before_checkpoint),
        mock.patch("graphs.reporting.html_report.write_report"),
        mock.patch("graphs.training.trainer.describe_wiring", return_value={}),
        mock.patch("platformdirs.user_state_path", return_value=directory / "state"),
        mock.patch("os.fsync"),
    ):
        yield


def _record_outputs(function, *arguments, **keywords):
    records = []
    with RECORDS.set(records):
        function(*arguments, **keywords)
    return Outputs.from_records(records)


def _run_policy(run, compiled):
    policy = graphs.load_policy(run, compiled=compiled)
    env = gymnasium.make("Counter-v0", disable_env_checker=True)
    obs, _ = env.reset()
    is_done = False
    while not is_done:
        obs, _, terminated, truncated, _ = env.step(policy(obs))
        is_done = terminated or truncated


def _list_values(outputs, name):
    return [value for value, _ in outputs.get(name, [])]


def compare_executions(seeds):
    """Run the cases of `seeds` in one spec, in every way, and return the `Comparison` of their outputs."""
    cases = [generate_case(seed) for seed in seeds]
    resume_step = random.Random(seeds[0]).randrange(1, STEP_COUNT)
    with tempfile.TemporaryDirectory() as path, _mock_slow_services(directory := Path(path)):
        spec = write_spec(cases, directory)
        options = {"quiet": True, "callbacks": [_DiscardDryRun()]}
        eager = _record_outputs(graphs.train, spec, out=directory / "eager", eager=True, **options)
        compiled = _record_outputs(graphs.train, spec, out=directory / "compiled", **options)
        first_part = _record_outputs(graphs.train, spec, {"run.steps": resume_step}, directory / "resumed", **options)
        second_part = _record_outputs(graphs.resume, directory / "resumed", STEP_COUNT, **options)
        eager_policy = _record_outputs(_run_policy, directory / "compiled", compiled=False)
        compiled_policy = _record_outputs(_run_policy, directory / "compiled", compiled=True)

    comparison = Comparison()
    for case in cases:
        name = case.name
        evaluated = _list_values(compiled.acting, name)
        kernel_flags = [is_kernel for _, is_kernel in compiled.training[name]]
        actual_and_expected = {
            "compiled": (_list_values(compiled.training, name), _list_values(eager.training, name)),
            "evaluation": (evaluated, _list_values(eager.acting, name)),
            # This includes which calls were kernels, because native ones round differently from eager code.
            "resumed": (
                first_part.training.get(name, []) + second_part.training.get(name, []),
                compiled.training[name],
            ),
            "loaded policy": (_list_values(eager_policy.acting, name), evaluated),
            "compiled policy": (_list_values(compiled_policy.acting, name), evaluated),
        }
        if case.changer == "nothing":
            actual_and_expected["stays compiled"] = (all(kernel_flags), True)
        for label, (actual, expected) in actual_and_expected.items():
            if actual != expected:
                message = f"{name}, {label}: {actual} instead of {expected}, resumed at step {resume_step}"
                comparison.disagreements.append(f"{message}\n{case.steps}\n{case.source}")
        comparison.compiled_count += any(kernel_flags)
        comparison.fallback_count += any(kernel_flags) and not kernel_flags[-1]
    return comparison
