from concurrent.futures import ThreadPoolExecutor

import psutil
import torch

from graphs.backends.cpu.matmul_tiling import multiply_tiled
from graphs.backends.inductor_patches import brgemm, serial_switch
from tests.graphs.backends.helpers import build_kernel, needs_compiler, needs_tuned_tier

pytestmark = [needs_compiler, needs_tuned_tier]


def list_thread_ids():
    return {thread.id for thread in psutil.Process().threads()}


def run_on_new_thread(kernel, inputs, is_serial):
    """Return the outputs of `kernel`, and the number of OpenMP workers that it started. A new thread has none."""

    def run_kernel():
        previous_ids = list_thread_ids()
        outputs = kernel([*inputs])
        return outputs, len(list_thread_ids() - previous_ids)

    serial_switch.SERIAL_FLAG.value = is_serial
    try:
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(run_kernel).result()
    finally:
        serial_switch.SERIAL_FLAG.value = False


def test_serial_flag_runs_kernel_on_calling_thread_with_same_bits(tmp_path):
    def compute(left, right):
        hidden = (left * right + left).tanh()
        outputs = [hidden, hidden.sum(0)]
        if brgemm.is_available():
            outputs += [multiply_tiled(hidden, right.t(), 2), multiply_tiled(hidden.t(), right, 2)]
        return [output.contiguous() for output in outputs]

    inputs = list(torch.randn(2, 128, 99, generator=torch.Generator().manual_seed(0)))
    kernel = build_kernel(compute, inputs, tmp_path, threads=2)
    parallel_outputs, parallel_worker_count = run_on_new_thread(kernel, inputs, is_serial=False)
    serial_outputs, serial_worker_count = run_on_new_thread(kernel, inputs, is_serial=True)
    assert parallel_worker_count == 1
    assert serial_worker_count == 0
    torch.testing.assert_close(serial_outputs, parallel_outputs, atol=0, rtol=0)


def test_serial_flag_keeps_summation_order_of_reductions(tmp_path):
    def compute(values, indices):
        return [values.sum(), values.new_zeros(3).index_put([indices], values, accumulate=True)]

    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(100_000, generator=generator), torch.randint(3, [100_000], generator=generator)]
    kernel = build_kernel(compute, inputs, tmp_path, threads=2)
    parallel_outputs, _ = run_on_new_thread(kernel, inputs, is_serial=False)
    serial_outputs, serial_worker_count = run_on_new_thread(kernel, inputs, is_serial=True)
    assert serial_worker_count == 1
    torch.testing.assert_close(serial_outputs, parallel_outputs, atol=0, rtol=0)
