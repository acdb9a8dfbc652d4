import os
import re
import signal
from unittest import mock

import psutil
import pytest
import torch

from graphs.backends import precompile
from graphs.backends.cpu import autotune
from graphs.backends.cpu.backend import CpuBackend
from graphs.backends.cpu.kernel_builder import KernelBuilder
from graphs.backends.state_guards import get_guards
from graphs.spec.loader import load_spec
from graphs.training.progress import Progress
from graphs.validation.validate import validate_spec
from tests.graphs.backends.helpers import assert_compiled, run_with_backend
from tests.helpers import QUICK, read_weights, train

BUILDER = KernelBuilder("g++", 1, None)


def trace_kernels(spec, overrides):
    validated = validate_spec(load_spec(spec, QUICK | overrides))
    return precompile.trace_kernels(validated, validated.dry_run_graph, BUILDER)


@pytest.fixture
def set_core_count(monkeypatch):
    return lambda core_count: monkeypatch.setattr(os, "process_cpu_count", lambda: core_count)


def test_first_cache_miss_builds_all_kernels_and_does_not_change_results(built_modules, set_core_count, monkeypatch):
    set_core_count(2)
    messages = []
    monkeypatch.setattr(Progress, "log_once", lambda _, message: messages.append(message))
    cold_run = train("dqn_cartpole", eager=False)
    build_messages = [re.sub(r"\d+ s ", "N s ", message) for message in messages if message.startswith("compiling")]
    assert build_messages == [
        "compiling 'choose', once for this machine",
        "compiling 'train', kernel 2 of 2: about N s left",
    ]
    warm_run = train("dqn_cartpole", eager=False)
    assert len(built_modules) == 2
    assert cold_run.summary["engine"]["eager_regions"] == []
    torch.testing.assert_close(read_weights(cold_run), read_weights(warm_run), atol=0, rtol=0)


def test_trace_kernels_skips_event_that_starts_after_run():
    requests = trace_kernels("dqn_cartpole", {"params.warmup_steps": 1000})
    assert [request.event_name for request in requests] == ["choose"]


def test_subprocess_populates_kernel_cache(built_modules, monkeypatch):
    monkeypatch.setattr(autotune, "get_onednn_threshold", lambda: pytest.fail("the run's threshold must be used"))
    spec_path = train("td3_pendulum").folder / "spec.yaml"
    with mock.patch.object(signal, "signal"):
        precompile.main([str(spec_path), "1", "1"])
    assert len(built_modules) == 3  # Acting, and TD3's update with and without the delayed policy step.

    log_messages = []
    backend = CpuBackend(1, log_messages.append, 1)
    run_with_backend(backend, spec_path, 30)
    assert_compiled(backend, ["choose", "train"])
    assert backend.compiled_event_names.count("train") == 2
    assert log_messages == []


@pytest.mark.parametrize(
    ("core_count", "node_counts", "has_user_code", "expected_process_count"),
    [
        (1, [], True, 0),
        (8, [], True, 1),
        (8, [50, 5000], False, 0),
        (2, [50, 1500, 1500, 1500], False, 0),
        (4, [50, 1500, 1500, 1500], False, 1),
        (8, [50, 1500, 1500, 1500], False, 2),
    ],
)
def test_subprocesses_start_once_for_enough_work_and_stop_on_exit(
    set_core_count, monkeypatch, tmp_path, core_count, node_counts, has_user_code, expected_process_count
):
    set_core_count(core_count)
    requests = [mock.Mock(node_count=count, entry_path=tmp_path / "missing") for count in node_counts]
    trace_function = mock.Mock(return_value=requests)
    monkeypatch.setattr(precompile, "trace_kernels", trace_function)
    validated = validate_spec(load_spec("dqn_cartpole", QUICK))
    graph = validated.dry_run_graph
    get_guards(graph).has_user_code = has_user_code
    existing_children = set(psutil.Process().children())
    with precompile.manage_precompilation(validated, graph, tmp_path / "spec.yaml") as find_requests:
        assert find_requests(BUILDER) == requests
        assert find_requests(BUILDER) == []
        processes = set(psutil.Process().children()) - existing_children
    assert trace_function.called != has_user_code
    assert len(processes) == expected_process_count
    assert not any(process.is_running() for process in processes)


@pytest.mark.parametrize(
    ("spec", "overrides"),
    [
        # The learning rate equals tau, and the discount equals other constants of the graph.
        ("sac_pendulum", {"params.lr": 0.5, "params.tau": 0.5, "params.gamma": 0.5}),
        ("dqn_cartpole", {"params.lr.start": 1, "params.lr.end": 1, "params.gamma": 1}),
    ],
)
def test_kernel_keys_do_not_depend_on_numbers(spec, overrides):
    other_numbers = overrides | {"run.seed": 5, "run.steps": 12_345, "params.warmup_steps": 37}
    requests = trace_kernels(spec, {})
    other_requests = trace_kernels(spec, other_numbers)
    assert len(requests) == 2
    assert [request.entry_path for request in other_requests] == [request.entry_path for request in requests]
    assert other_requests[-1].module.code != requests[-1].module.code
