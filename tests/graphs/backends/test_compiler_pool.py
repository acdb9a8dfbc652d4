import time
from pathlib import Path

import pytest

from graphs.backends.compiler_pool import CompilerError, CompilerPool


@pytest.mark.parametrize(
    ("script", "expected_reason"),
    [
        ("kill -KILL $$", "was killed"),
        ("echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1", "was killed"),
        ("echo 'clang: error: unable to execute command: Killed'; exit 254", "was killed"),
        ("echo 'a.cpp:1:1: fatal error: omp.h not found'; exit 1", "failed: omp.h not found"),
    ],
)
def test_compiler_pool_reports_cause_of_failure(tmp_path, script, expected_reason):
    with CompilerPool() as pool:
        pool.submit(tmp_path, lambda: pool.run_compilers([["sh", "-c", script]]))
        with pytest.raises(CompilerError, match=f"^the C.. compiler {expected_reason}"):
            pool.wait(tmp_path)


def test_compiler_pool_runs_commands_concurrently():
    def make_command(own_name, other_name):
        script = f"touch {own_name}; for _ in $(seq 600); do [ -e {other_name} ] && exit; sleep 0.05; done; exit 1"
        return ["sh", "-c", script]

    with CompilerPool(core_count=2) as pool:
        pool.run_compilers([make_command("first", "second"), make_command("second", "first")])


def test_compiler_pool_exit_stops_running_compiler_and_starts_no_other(tmp_path):
    def run_two_steps():
        try:
            pool.run_compilers([["sh", "-c", "touch started; sleep 100; touch finished"]])
        finally:
            pool.run_compilers([["touch", "linked"]])

    with CompilerPool() as pool:
        pool.submit(tmp_path, run_two_steps)
        while not Path("started").exists():
            time.sleep(0.01)
    assert [path.name for path in tmp_path.iterdir()] == ["started"]
