import threading

import pytest

from components.envs.simulators.background import StepRunner


def test_runner_uses_thread_only_while_caller_often_computes():
    current_time = 0.0
    runner = StepRunner(None, lambda: current_time)
    for period, expected_background in ((50, False), (1, True), (50, False), (2, True)):
        threads = []
        for step_index in range(100):
            runner.launch(lambda threads=threads: threads.append(threading.current_thread()))
            current_time += 0.01 if step_index % period == 0 else 1e-5
            runner.wait()
        assert {thread is not threading.current_thread() for thread in threads[30:]} == {expected_background}
    runner.close()


@pytest.mark.parametrize("background", [False, True])
def test_runner_runs_function_once_on_requested_thread(background):
    runner = StepRunner(background)
    threads = []
    runner.launch(lambda: threads.append(threading.current_thread()))
    runner.wait()
    runner.wait()
    runner.close()
    assert [thread is not threading.current_thread() for thread in threads] == [background]


@pytest.mark.parametrize("background", [False, True])
def test_runner_raises_exception_once_in_wait(background):
    runner = StepRunner(background)
    runner.launch(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        runner.wait()
    runner.wait()
    runner.close()
