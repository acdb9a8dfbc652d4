import contextlib
import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest
import torch

import graphs
from graphs.backends import cancellation, inductor, kernel_cache, precompile
from graphs.checkpoints.reader import Checkpoint
from graphs.training.interrupts import InterruptHandler
from tests.helpers import QUICK, read_metrics, read_weights, train


def is_process_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_signal_during_build_stops_compiler_and_resume_is_identical(built_modules, monkeypatch):
    build_library = inductor.build_library

    def build_until_signal(module, inputs, output_directory, compiler_pool, **options):
        if not built_modules:  # The acting kernel is built first, and the update kernel after the warm-up.
            return build_library(module, inputs, output_directory, **options)
        command = ["sh", "-c", f"sleep 100 & echo $! > compiler_pid; kill -TERM {os.getpid()}; wait"]
        return compiler_pool.submit(output_directory, lambda: compiler_pool.run_compilers([command]))

    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    monkeypatch.setattr(precompile, "trace_kernels", lambda *_: [])
    monkeypatch.setattr("graphs.training.trainer._MIN_SECONDS_WORTH_SAVING", 0)
    overrides = {"run__steps": 30, "run__checkpoint_every": 4, "run__log_every": 3}
    with monkeypatch.context() as patched:
        patched.setattr(inductor, "build_library", build_until_signal)
        with pytest.raises(KeyboardInterrupt):
            train(out="out", eager=False, **overrides)
    compiler_pid = int(Path("compiler_pid").read_text())
    deadline = time.monotonic() + 3
    while is_process_running(compiler_pid) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_process_running(compiler_pid)
    assert list(kernel_cache.get_cache_directory().glob("*.part")) == []
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["status"] == "interrupted"
    assert summary["engine"]["eager_regions"] == []
    assert Checkpoint.find("out").step == QUICK["params.warmup_steps"]

    resumed = graphs.resume("out", quiet=True)
    uninterrupted = train(eager=False, **overrides)
    torch.testing.assert_close(read_weights(resumed), read_weights(uninterrupted), atol=0, rtol=0)
    assert len(read_metrics(resumed)) == len(read_metrics(uninterrupted))


def test_signal_before_build_prevents_it():
    with InterruptHandler().defer():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt), cancellation.allow_cancellation(lambda _: None):
            pytest.fail("the build started")


def test_signal_in_deferred_part_of_build_is_acknowledged_at_once():
    log_messages = []

    def build():
        with cancellation.allow_cancellation(log_messages.append), cancellation.defer_cancellation():
            signal.raise_signal(signal.SIGINT)
            log_messages.append("imported")

    with InterruptHandler().defer(), pytest.raises(KeyboardInterrupt):
        build()
    assert [message.partition(":")[0] for message in log_messages] == ["interrupted", "imported"]


def test_cancellation_survives_library_that_suppresses_it():
    with (
        InterruptHandler().defer(),
        pytest.raises(KeyboardInterrupt),
        cancellation.allow_cancellation(lambda _: None),
        contextlib.suppress(KeyboardInterrupt),
    ):
        signal.raise_signal(signal.SIGINT)
