import contextlib
import os
import sys
import threading

import psutil
import pytest
import torch

from graphs.backends.cpu import contention
from graphs.backends.inductor_patches.serial_switch import SERIAL_FLAG
from tests.helpers import read_weights, train

needs_openmp = pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="this build of torch has no OpenMP")


class SimulatedMachine:
    """Runs events on a simulated clock, under a controller. An event's durations depend on the controller's mode."""

    def __init__(self):
        self.seconds = 0.0
        self.controller = contention.ContentionController(lambda: self.seconds)
        self._events = {}

    def _advance_clock(self, values, count):
        self.seconds += count * values["shared" if self.controller.is_shared else "dedicated"]

    def run(self, call_count, *, shared, dedicated, name="train", count=1):
        """Call the event `name`, whose runs take the given seconds in each mode, and return the elapsed seconds."""
        if name not in self._events:
            self._events[name] = self.controller.monitor(self._advance_clock)
        start_seconds = self.seconds
        for _ in range(call_count):
            self._events[name]({"shared": shared, "dedicated": dedicated}, count)
        return self.seconds - start_seconds


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(contention, "suppress_busy_waiting", contextlib.nullcontext)
    simulated_machine = SimulatedMachine()
    with contextlib.closing(simulated_machine.controller):
        yield simulated_machine


@pytest.mark.parametrize("count", [1, 64])
def test_controller_uses_dedicated_mode_on_idle_machine(machine, count):
    seconds = machine.run(20_000 // count, shared=0.008, dedicated=0.004, count=count)
    assert seconds == pytest.approx(20_000 * 0.004, rel=0.02)


@pytest.mark.parametrize("slowdown", [2, 10])
def test_controller_uses_shared_mode_on_busy_machine(machine, slowdown):
    seconds = machine.run(10_000, shared=0.008, dedicated=0.008 * slowdown)
    assert seconds == pytest.approx(10_000 * 0.008, rel=0.1)


def test_controller_follows_changes_of_load(machine):
    machine.run(1000, shared=0.008, dedicated=0.004)
    assert not SERIAL_FLAG.value
    assert machine.run(5000, shared=0.008, dedicated=0.08) == pytest.approx(5000 * 0.008, rel=0.15)
    assert SERIAL_FLAG.value
    machine.run(700, shared=0.008, dedicated=0.004)
    assert not SERIAL_FLAG.value


def test_controller_ignores_compilation_in_baseline(machine):
    machine.run(1, shared=30, dedicated=30)
    machine.run(6, shared=0.008, dedicated=0.016)
    machine.run(1, shared=30, dedicated=30)  # A second variant.
    assert machine.run(1000, shared=0.008, dedicated=0.016) == pytest.approx(1000 * 0.008, rel=0.05)


def test_controller_stays_in_dedicated_mode_after_short_pause(machine):
    machine.run(200, shared=0.008, dedicated=0.004)
    machine.run(1, shared=0.08, dedicated=0.08)
    assert machine.run(200, shared=0.008, dedicated=0.004) == pytest.approx(200 * 0.004)


def test_controller_minimizes_total_time_of_all_events(machine):
    for _ in range(5000):
        machine.run(1, shared=0.008, dedicated=0.004)
        machine.run(1, shared=0.001, dedicated=0.002, name="small")
    assert machine.seconds == pytest.approx(5000 * 0.006, rel=0.02)


@needs_openmp
def test_suppress_busy_waiting_holds_more_threads_than_cpus_and_keeps_thread_count():
    with contention.use_threads(2):
        previous_ids = {thread.id for thread in psutil.Process().threads()}
        with contention.suppress_busy_waiting():
            new_ids = {thread.id for thread in psutil.Process().threads()} - previous_ids
            assert torch.get_num_threads() == 2
    assert len(new_ids) > os.process_cpu_count()
    assert "idle OpenMP team" not in [thread.name for thread in threading.enumerate()]


@needs_openmp
@pytest.mark.skipif(sys.platform != "linux", reason="it counts the context switches of one thread")
def test_suppress_busy_waiting_makes_workers_sleep_between_regions():
    tensor = torch.ones(2**17)
    with contention.use_threads(2), contention.suppress_busy_waiting():
        tensor.add_(1)
        previous_count = count_sleeps_of_other_threads()
        for _ in range(100):
            tensor.add_(1)
            sum(range(5000))
        assert count_sleeps_of_other_threads() - previous_count >= 50


def count_sleeps_of_other_threads():
    thread_ids = [thread.id for thread in psutil.Process().threads() if thread.id != threading.get_native_id()]
    counts = []
    for thread_id in thread_ids:
        with contextlib.suppress(psutil.NoSuchProcess):
            counts.append(psutil.Process(thread_id).num_ctx_switches().voluntary)
    return sum(counts)


def test_monitor_event_adds_nothing_on_one_thread():
    with contention.use_adaptive_threads(1):
        assert contention.monitor_event(print) is print
        assert not SERIAL_FLAG.value


@needs_openmp
def test_eager_training_has_same_weights_in_every_mode(monkeypatch):
    settings = {"run__threads": 2, "run__steps": 23, "params__hidden": [256, 256], "params__batch_size": 256}
    modes = []

    def alternate_mode(controller, timings):
        modes.append(controller.is_shared)
        controller._set_mode(is_shared=not controller.is_shared, window_count=1)

    with monkeypatch.context() as patch:
        patch.setattr(contention.ContentionController, "_end_window", lambda *_: None)
        expected_weights = read_weights(train(**settings))
    monkeypatch.setattr(contention, "_MAX_WINDOW_SECONDS", 0)
    monkeypatch.setattr(contention.ContentionController, "_end_window", alternate_mode)
    torch.testing.assert_close(read_weights(train(**settings)), expected_weights, atol=0, rtol=0)
    assert set(modes) == {False, True}
    assert not SERIAL_FLAG.value
