"""Helpers for the tests of the backends."""

import itertools
from unittest import mock

import pytest
import torch

from graphs.backends import inductor, tiers
from graphs.backends.compiler_pool import CompilerPool
from graphs.backends.cpu.backend import find_compiler
from graphs.backends.inductor_patches import serial_switch
from tests.helpers import run_loop_steps

needs_compiler = pytest.mark.skipif(find_compiler() is None, reason="no C++ compiler")
needs_tuned_tier = pytest.mark.skipif(tiers.get_tier() != "tuned", reason="the portable tier is in use")


def build_kernel(function, inputs, output_directory, threads=1):
    """Trace `function` on `inputs`, build it into `output_directory` without the cache, and load it."""
    module, _ = inductor.trace_function(function, inputs)
    with CompilerPool() as pool:
        options = {"decompositions": {}, "compiler": find_compiler(), "threads": threads, "compiler_pool": pool}
        inductor.build_library(module, inputs, output_directory, **options)
        pool.wait(output_directory)
    return inductor.load_library(output_directory)


def generate_loop_source(function, inputs, output_directory):
    """Return the C++ source of the loops that the tuned tier generates for `function`, without compiling it."""
    module, _ = inductor.trace_function(function, inputs)
    options = {"decompositions": {}, "compiler": find_compiler(), "threads": 1, "compiler_pool": mock.Mock()}
    with mock.patch.object(serial_switch, "add_if_clauses", side_effect=str) as spy:
        inductor.build_library(module, inputs, output_directory, **options)
    return "".join(call.args[0] for call in spy.call_args_list)


def run_with_backend(backend, spec, step_count, overrides=(), event_name=None):
    """Run `step_count` loop iterations of `spec`, with `backend` compiling every event, or only `event_name`."""
    return run_loop_steps(spec, step_count, overrides, event_name or True, backend=lambda *_: backend)


def assert_compiled(backend, event_names):
    """Assert that `backend` has created kernels for exactly `event_names`, and that no code fell back to eager."""
    assert backend.fallback_messages == []
    assert set(backend.compiled_event_names) == set(event_names)


def make_matmul_operands(shapes, dtype=torch.float32):
    """Return a (left, right) pair for each (rows, inner, columns) in `shapes`, in each of the four layouts.

    The values are small integers, so that every summation order gives exactly the same result.
    """
    generator = torch.Generator().manual_seed(0)

    def make_matrix(row_count, column_count, is_column_major):
        if is_column_major:
            return make_matrix(column_count, row_count, False).t()
        return torch.randint(-9, 10, (row_count, column_count), generator=generator).to(dtype)

    return [
        (make_matrix(rows, inner, is_left_column_major), make_matrix(inner, columns, is_right_column_major))
        for rows, inner, columns in shapes
        for is_left_column_major, is_right_column_major in itertools.product([False, True], repeat=2)
    ]
