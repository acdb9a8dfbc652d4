import os
import pty
import signal
import types

import pytest

from graphs.training import interrupts
from graphs.training.interrupts import InterruptHandler


@pytest.fixture(autouse=True)
def _install_failing_sighup_handler():
    previous_handler = signal.signal(signal.SIGHUP, lambda *_: pytest.fail("SIGHUP was not handled"))
    yield
    signal.signal(signal.SIGHUP, previous_handler)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_interrupt_handler_defers_repeated_termination_signal(signal_number):
    handler = InterruptHandler()
    with handler.defer():
        signal.raise_signal(signal_number)
        signal.raise_signal(signal_number)
    assert handler.is_interrupted


def test_interrupt_handler_defers_sigbreak_on_windows(monkeypatch):
    monkeypatch.setattr(interrupts, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.delattr("select.poll")
    # SIGHUP stands in for SIGBREAK, and fails the test unless it is handled.
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGHUP, raising=False)
    handler = InterruptHandler()
    with monkeypatch.context() as context:
        context.delattr(signal, "SIGHUP")
        with handler.defer():
            signal.raise_signal(signal.SIGBREAK)
    assert handler.is_interrupted


def test_interrupt_handler_raises_on_second_sigint():
    with InterruptHandler().defer():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_interrupt_handler_ignores_sighup_under_nohup():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    handler = InterruptHandler()
    with handler.defer():
        signal.raise_signal(signal.SIGHUP)
    assert not handler.is_interrupted


@pytest.mark.parametrize("open_channel", [pty.openpty, os.pipe])
def test_interrupt_handler_discards_output_without_reader(monkeypatch, open_channel):
    read_descriptor, write_descriptor = open_channel()
    os.close(read_descriptor)
    monkeypatch.setattr(interrupts, "_OUTPUT_DESCRIPTORS", [write_descriptor])
    with InterruptHandler().defer():
        signal.raise_signal(signal.SIGHUP)
    assert os.write(write_descriptor, b"saved") == 5
    os.close(write_descriptor)
