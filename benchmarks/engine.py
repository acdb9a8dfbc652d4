"""Profile one iteration of SAC's training loop: the engine's overhead, and the gap to peak matmul throughput."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, fx
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.bare_loop import open_collector
from benchmarks.command_timing import TableRow, print_table
from benchmarks.workloads import WORKLOADS, Workload
from components.trees import list_leaves
from graphs.backends import inductor
from graphs.backends.cpu import autotune
from graphs.backends.cpu.backend import CpuBackend
from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec

_CASES = (("sac_ant", "float32"), ("sac_ant", "bfloat16"), ("sac_pendulum", "float32"))
_CONSECUTIVE_CALLS = 20
_REFERENCE_MATRIX_SIZE = 1024


class _RecordingBackend(CpuBackend):
    """Records the kernel of the event `train`, and the FLOPs of its matmuls."""

    update_kernel: inductor.Kernel
    update_flops: int

    def create_kernel(
        self, event_name: str, module: fx.GraphModule, inputs: list[Tensor], captured: list[Tensor]
    ) -> inductor.Kernel | None:
        kernel = super().create_kernel(event_name, module, inputs, captured)
        if event_name == "train" and kernel is not None:
            with FlopCounterMode(display=False) as counter, inductor.disable_grad_and_autocast():
                module(*inputs, *captured)
            self.update_kernel = kernel
            self.update_flops = counter.get_total_flops()
        return kernel


def _time_interleaved(functions: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Call `functions` in rotation for `seconds`, and return the median duration of each in microseconds."""
    durations: dict[str, list[float]] = {name: [] for name in functions}
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for name, function in functions.items():
            for _ in range(_CONSECUTIVE_CALLS):
                start_time = time.perf_counter()
                function()
                durations[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(samples) * 1e6 for name, samples in durations.items()}


def _measure_peak_flops_per_microsecond(precision: str) -> float:
    """Return the throughput of one large matmul, in the faster of torch's default library and oneDNN."""
    matrix = torch.ones(_REFERENCE_MATRIX_SIZE, _REFERENCE_MATRIX_SIZE, dtype=getattr(torch, precision))
    matmuls = {"default": lambda: matrix @ matrix, "oneDNN": lambda: inductor.multiply_with_onednn(matrix, matrix)}
    microseconds = min(min(_time_interleaved(matmuls, seconds=0.1).values()) for _ in range(3))
    return 2 * _REFERENCE_MATRIX_SIZE**3 / microseconds


def profile_workload(workload: Workload, precision: str) -> TableRow:
    """Time the parts of one loop iteration of `workload`, with `precision` as `run.precision`."""
    validated = validate_spec(load_spec(workload.spec, workload.get_overrides() | {"run.precision": precision}))
    thread_count = autotune.select_thread_count(validated.get_largest_matmul_size(validated.build()))
    backend = _RecordingBackend(thread_count, print)
    with open_collector(validated, backend) as collector:
        while collector.step_count < workload.timing_start_step:
            collector.step()
        executor = collector.executor
        sampler = executor.graph.components["sampler"]
        step = executor.values["step"]

        def sample_kernel_inputs() -> list[Tensor]:
            return [*list_leaves(sampler.sample(workload.batch_size)), step]

        fixed_inputs = sample_kernel_inputs()
        functions = {
            "iteration": collector.step,
            "update": lambda: executor.invoke("train"),
            "direct": lambda: backend.update_kernel(sample_kernel_inputs()),
            "kernel": lambda: backend.update_kernel(fixed_inputs),
        }
        microseconds = _time_interleaved(functions, seconds=6)
        peak_throughput = _measure_peak_flops_per_microsecond(precision)
    return {
        "Iteration, µs": round(microseconds["iteration"]),
        "Update, µs": round(microseconds["update"]),
        "Direct call, µs": round(microseconds["direct"]),
        "Engine overhead": f"{microseconds['update'] / microseconds['direct'] - 1:.1%}",
        "Kernel, µs": round(microseconds["kernel"]),
        "Matmuls at peak throughput, µs": round(backend.update_flops / peak_throughput),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows: list[TableRow] = []
    for name, precision in _CASES:
        if precision == "float32" or autotune.has_bfloat16():
            rows.append({"Workload": f"{name}, {precision}", **profile_workload(WORKLOADS[name], precision)})
    print_table(rows)


if __name__ == "__main__":
    main()
