"""The lifetime and the signals of an env's process, and of the programs that it starts."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import time

import gymnasium
import psutil
import pytest

from graphs.envs.env_worker import RemoteEnvError
from graphs.envs.subprocess_worker import SubprocessConnection

FORK_CONTEXT = multiprocessing.get_context("fork")
STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def get_pid(_worker):
    return os.getpid()


def start_program(_worker):
    """Start a program that ignores SIGTERM, and return its pid."""
    program = subprocess.Popen(["sh", "-c", "trap '' TERM; echo; exec sleep 60"], stdout=subprocess.PIPE)
    program.stdout.readline()
    return program.pid


def start_forked_child(_worker):
    child = FORK_CONTEXT.Process(target=time.sleep, args=(60,))
    child.start()
    return child.pid


def signal_new_program(_worker, signal_number):
    program = subprocess.Popen(["sleep", "60"])
    program.send_signal(signal_number)
    return program.wait(5)


def terminate_forked_child(_worker):
    child = FORK_CONTEXT.Process(target=time.sleep, args=(60,))
    child.start()
    child.terminate()
    child.join(5)
    return child.exitcode


def kill_worker(_worker):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_parent_and_hang(_worker):
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(60)


def wait_for_exit(pid, timeout=10):
    """Return whether the process `pid` exits within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


@pytest.fixture
def worker():
    with contextlib.closing(SubprocessConnection(gymnasium.Env)) as connection:
        yield connection


@pytest.mark.parametrize("signal_number", STOP_SIGNALS)
def test_worker_survives_signal_that_stops_its_programs(worker, signal_number):
    worker_pid = worker.call(get_pid)
    os.kill(worker_pid, signal_number)
    assert worker.call(signal_new_program, signal_number) == -signal_number
    assert os.getpgid(worker_pid) != os.getpgrp()


def test_forked_child_of_worker_can_be_terminated(worker):
    assert worker.call(terminate_forked_child) == -signal.SIGTERM


def test_close_stops_remaining_programs(worker):
    program_pid = worker.call(start_program)
    assert not wait_for_exit(program_pid, timeout=0)
    worker.close()
    assert wait_for_exit(program_pid, timeout=1)


def test_worker_crash_is_reported_and_stops_its_children(worker):
    child_pid = worker.call(start_forked_child)
    with pytest.raises(RemoteEnvError, match="SIGKILL"):
        worker.call(kill_worker)
    worker.close()
    assert wait_for_exit(child_pid, timeout=1)


def test_killed_trainer_leaves_neither_hung_worker_nor_program():
    receiver, sender = FORK_CONTEXT.Pipe(duplex=False)

    def run_trainer():
        workers = [SubprocessConnection(gymnasium.Env) for _ in range(2)]
        sender.send([worker.call(function) for worker in workers for function in (get_pid, start_program)])
        workers[1].call(kill_parent_and_hang)

    trainer = FORK_CONTEXT.Process(target=run_trainer)
    trainer.start()
    sender.close()
    pids = receiver.recv()
    assert [wait_for_exit(pid, timeout=20) for pid in pids] == [True] * 4
    trainer.join()
    assert trainer.exitcode == -signal.SIGKILL
