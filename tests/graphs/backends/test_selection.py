import json
import os
import shutil
from unittest import mock

import pytest
import torch

import graphs
from graphs.backends import inductor, kernel_cache, precompile, tiers
from graphs.backends.cpu import autotune
from graphs.backends.inductor_patches import brgemm
from graphs.backends.selection import open_backend
from tests.helpers import read_weights, run_loop_steps, train

# Seconds for torch's default library and for oneDNN, by the threshold that they lead to.
TIMINGS_BY_THRESHOLD = {1: [2.0, 1.0], None: [1.0, 2.0]}


@pytest.fixture(autouse=True)
def precompile_arguments(monkeypatch):
    """The arguments of each precompile process, which is not started."""
    arguments = []
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    monkeypatch.setattr(precompile, "_spawn_module", lambda argv: arguments.append(argv) or mock.Mock())
    monkeypatch.setattr(precompile, "_count_useful_processes", lambda _: 1)
    return arguments


def simulate_new_machine(monkeypatch, onednn_threshold):
    """Empty the kernel cache, and make the benchmark select `onednn_threshold`."""
    shutil.rmtree(kernel_cache.get_cache_directory())
    kernel_cache.get_cache_directory().mkdir()
    monkeypatch.setattr(brgemm, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "Intel Xeon"})
    monkeypatch.setattr(autotune, "_time_matmuls", lambda *_: TIMINGS_BY_THRESHOLD[onednn_threshold])


def list_cache_entries():
    return {path.name for path in kernel_cache.get_cache_directory().iterdir() if path.is_dir()}


@pytest.mark.parametrize(("recorded_threshold", "measured_threshold"), [(1, None), (None, 1)])
def test_resume_uses_onednn_threshold_from_checkpoint(
    built_modules, precompile_arguments, monkeypatch, recorded_threshold, measured_threshold
):
    simulate_new_machine(monkeypatch, recorded_threshold)
    hidden_sizes = [16, 16]  # The matmuls between two hidden layers are not thin, so they can use the microkernel.
    uninterrupted = train(eager=False, params__hidden=hidden_sizes, run__steps=40)
    interrupted = train(eager=False, params__hidden=hidden_sizes, run__steps=30)
    assert interrupted.summary["engine"]["onednn_from"] == recorded_threshold
    original_entries = list_cache_entries()

    simulate_new_machine(monkeypatch, measured_threshold)
    built_modules.clear()
    precompile_arguments.clear()
    resumed = graphs.resume(interrupted, 40, quiet=True)

    assert resumed.summary["engine"]["onednn_from"] == recorded_threshold
    assert len(built_modules) == 2
    uses_microkernel = any("tiled_matmul" in module.code for module in built_modules)
    assert uses_microkernel == (recorded_threshold is not None)
    # The kernels have their original keys, and nothing was measured.
    assert list_cache_entries() == original_entries - {kernel_cache.get_entry_path("oneDNN").name}
    assert {json.loads(arguments[-1]) for arguments in precompile_arguments} == {recorded_threshold}
    torch.testing.assert_close(read_weights(resumed), read_weights(uninterrupted), atol=0, rtol=0)
    assert autotune.get_onednn_threshold() == measured_threshold


@pytest.mark.usefixtures("built_modules")
def test_open_backend_drops_onednn_threshold_without_microkernel(monkeypatch, tmp_path):
    monkeypatch.setattr(brgemm, "is_available", lambda: False)
    graph = run_loop_steps("sac_pendulum", 0).graph
    engine = {"compiled": True, "threads": 1, "onednn_from": 1}
    log_messages = []
    with open_backend(None, graph, engine, tmp_path, log_messages.append) as backend:
        assert backend.builder.onednn_threshold is None
    assert engine["onednn_from"] is None
    (message,) = log_messages
    assert "results differ by rounding" in message


def test_open_backend_replaces_unsupported_tuned_tier(monkeypatch, tmp_path):
    monkeypatch.setattr(tiers, "TUNED_TORCH_VERSIONS", ("2.0",))
    graph = run_loop_steps("sac_pendulum", 0).graph
    engine = {"compiled": True, "threads": 1, "tier": "tuned", "onednn_from": None}
    log_messages = []
    monkeypatch.setattr("graphs.backends.selection.find_compiler", lambda: "g++")
    with open_backend(None, graph, engine, tmp_path, log_messages.append):
        assert engine["tier"] == "portable"
    (message,) = log_messages
    assert "needs Linux and torch 2.0; in the portable tier, results differ by rounding" in message


def test_open_backend_selects_eager_without_compiler(monkeypatch, tmp_path):
    monkeypatch.setattr("graphs.backends.selection.find_compiler", lambda: None)
    graph = run_loop_steps("sac_pendulum", 0).graph
    engine = {"compiled": True, "threads": 1}
    log_messages = []
    with open_backend(None, graph, engine, tmp_path, log_messages.append) as backend:
        assert backend is None
    assert engine == {"compiled": False, "threads": 1, "device": "cpu"}
    (message,) = log_messages
    assert "no C++ compiler was found" in message


@pytest.mark.usefixtures("built_modules")
def test_summary_lists_each_eager_region_once_after_resume(monkeypatch):
    error = RuntimeError("cannot read /home/a user/include/omp.h")
    monkeypatch.setattr(inductor, "build_library", mock.Mock(side_effect=error))
    expected_regions = [
        f"part of '{name}' runs eagerly: RuntimeError: cannot read omp.h" for name in ("choose", "train")
    ]
    run = train(eager=False, run__steps=30)
    assert run.summary["engine"]["eager_regions"] == expected_regions
    assert graphs.resume(run, 40, quiet=True).summary["engine"]["eager_regions"] == expected_regions
