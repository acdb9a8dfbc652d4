import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from graphs.inference.tracing.recorder import TraceRecorder


def record_trace(function, example):
    example = torch.tensor(example)
    recorder = TraceRecorder([example])
    with torch.no_grad(), recorder:
        result = function(example)
    assert not recorder.has_mutation
    return recorder.build_trace(result)


class TorchCallLog(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.names.append(func.__name__)
        return func(*args, **(kwargs or {}))


def test_trace_omits_constant_unused_and_copying_calls():
    variance = torch.tensor([4.0, 16.0])

    def compute(value):
        value.sin()
        return (value.detach().clone().expand(2) / variance.sqrt()).cumsum(0)

    trace = record_trace(compute, [0.0, 0.0])
    with TorchCallLog() as log:
        result = trace.run([np.float32([2, 8])])
    assert result.tolist() == [1, 3]
    assert [name for name in log.names if name not in ("numpy", "__get__")] == ["cumsum"]


def test_trace_reads_current_parameters_and_rejects_stale_constants():
    bias = torch.nn.Parameter(torch.ones(1))
    variance = torch.tensor([4.0])
    trace = record_trace(lambda value: value / variance.sqrt() + bias, [0.0])
    bias.detach().add_(1)
    assert trace.run([np.float32([6])]).tolist() == [5]
    variance.add_(1)
    assert trace.run([np.float32([6])]) is None


@pytest.mark.parametrize("example", [1.0, -1.0])
def test_trace_guards_branch(example):
    trace = record_trace(lambda value: value * 2 if value > 0 else value * -2, [example])
    assert trace.run([np.float32([3 * example])]).tolist() == [6]
    assert trace.run([np.float32([-example])]) is None


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda value: value / 2, id="NumPy promotes to float64"),
        pytest.param(lambda value: value.add(value, alpha=2), id="NumPy has no such argument"),
        pytest.param(lambda value: value[0, 0, 1] + 1, id="NumPy returns a scalar"),
        pytest.param(lambda value: value[0, :, [1, 0]], id="NumPy transposes the result"),
        pytest.param(lambda value: value.mT, id="a view has the same shape and address"),
    ],
)
def test_trace_matches_torch_where_numpy_differs(function):
    values = np.array([[[5, 6], [7, 9]]])
    trace = record_trace(function, [[[1, 2], [3, 4]]])
    np.testing.assert_array_equal(trace.run([values]), function(torch.from_numpy(values)).numpy(), strict=True)


def test_trace_samples_as_eager_code_does():
    def add_second_sample(value):
        torch.rand(3)
        return value + torch.empty(1).normal_()

    trace = record_trace(add_second_sample, [0.0])
    assert trace.is_random
    with torch.random.fork_rng():
        expected = add_second_sample(torch.ones(1))
    assert trace.run([np.float32([1])]) == expected.item()


def test_trace_rewinds_rng_if_guard_fails():
    trace = record_trace(lambda value: value if torch.rand(1) < value else -value, [1.0])
    rng_state = torch.get_rng_state()
    assert trace.run([np.float32([0])]) is None
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.filterwarnings("error")
def test_trace_does_not_warn_of_division_by_zero():
    assert record_trace(lambda value: value / 0, [1.0]).run([np.float32([1])]) == np.inf


def test_recorder_detects_mutation():
    value = torch.ones(1)
    recorder = TraceRecorder([value])
    with recorder:
        total = value + 1
        assert not recorder.has_mutation
        total += 1
    assert recorder.has_mutation
    assert total == 3
