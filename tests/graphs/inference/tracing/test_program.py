import weakref

import numpy as np

from graphs.inference.tracing.program import Program


def test_program_keeps_only_calls_that_are_used_or_have_side_effects():
    calls = []
    program = Program()
    quotient, _ = program.add_call(divmod, [Program.ARGUMENT, 4], unpacked_count=2)
    program.add_call(calls.append, ["unused"])
    program.add_call(calls.append, ["required"], has_side_effects=True)
    assert program.build_function({"result": (quotient, "constant")})(9) == {"result": (2, "constant")}
    assert calls == ["required"]


def test_program_returns_none_if_guard_fails():
    program = Program()
    program.add_guard("{} > {}", Program.ARGUMENT, 2)
    run_program = program.build_function(Program.ARGUMENT)
    assert run_program(3) == 3
    assert run_program(2) is None


def test_program_frees_value_after_its_last_use():
    program = Program()
    (array,) = program.add_call(np.zeros, [Program.ARGUMENT])
    (reference,) = program.add_call(weakref.ref, [array])
    (is_freed,) = program.add_call(lambda reference: reference() is None, [reference])
    assert program.build_function(is_freed)(3) is True
