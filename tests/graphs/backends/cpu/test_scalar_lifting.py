import pytest
import torch

from graphs.backends import inductor
from graphs.backends.cpu.scalar_lifting import lift_scalars
from tests.graphs.backends.helpers import build_kernel, needs_compiler

FLOAT_DTYPES = [torch.float32, torch.float64, torch.bfloat16]
INTEGER_DTYPES = [torch.int64, torch.int32, torch.uint8]


def compute_with_number(tensor, number):
    return [
        tensor + number,
        number - tensor,
        tensor * number,
        tensor / number,
        tensor % number,
        tensor // number,
        torch.div(tensor, number, rounding_mode="trunc"),
        tensor < number,
        tensor == number,
        (tensor > 2) * number,
        tensor.clamp(max=number),
        tensor.clamp(number, 2 * number),
        number**tensor,
        torch.where(tensor > 2, tensor, number),
        torch.full((2,), number),
        torch.full_like(tensor, number),
        tensor.masked_fill(tensor > 2, number),
        tensor.clone().fill_(number),
    ]


def update_in_place(tensor, number):
    other = tensor + 1
    return [
        tensor.mul_(number).clamp_(min=number).clone(),
        tensor.lerp_(other, number).clone(),
        tensor.add_(other, alpha=number).clone(),
        tensor.addcmul_(other, other, value=number).clone(),
        tensor.addcdiv(other, other + 1, value=number),
    ]


def trace_and_lift(function, tensor, number):
    module, _ = inductor.trace_function(lambda argument: function(argument, number), [tensor.clone()])
    return lift_scalars(module)


@pytest.mark.parametrize("values", [[0, 1, 3, 5], 5], ids=["vector", "0-D"])
@pytest.mark.parametrize(
    ("dtype", "traced_number", "number"),
    [(dtype, 0.5, 0.99) for dtype in FLOAT_DTYPES + INTEGER_DTYPES] + [(dtype, 1, 3) for dtype in INTEGER_DTYPES],
)
def test_lifted_graph_computes_eager_results_for_other_number(values, dtype, traced_number, number):
    tensor = torch.tensor(values, dtype=dtype)
    module, _ = trace_and_lift(compute_with_number, tensor, traced_number)
    other_module, scalars = trace_and_lift(compute_with_number, tensor, number)
    assert other_module.code == module.code
    torch.testing.assert_close(module(tensor, *scalars), compute_with_number(tensor, number), atol=0, rtol=0)


def test_lifted_graph_updates_tensors_in_place():
    tensor = torch.rand(5)
    module, _ = trace_and_lift(update_in_place, tensor, 0.5)
    _, scalars = trace_and_lift(update_in_place, tensor, 0.3)
    expected_tensor = tensor.clone()
    torch.testing.assert_close(module(tensor, *scalars), update_in_place(expected_tensor, 0.3))
    torch.testing.assert_close(tensor, expected_tensor)


def test_lift_scalars_keeps_positional_alpha():
    tensor = torch.ones(2)
    module, scalars = trace_and_lift(lambda value, number: [torch.rsub(value, number, alpha=2)], tensor, 5.0)
    assert module(tensor, *scalars)[0].tolist() == [3, 3]


def test_lifted_graph_interpolates_bfloat16_with_unrounded_weight():
    def interpolate(start, weight):
        return [start.lerp(start * 3, weight)]

    tensor = torch.arange(20.0).bfloat16()
    module, scalars = trace_and_lift(interpolate, tensor, 0.99)
    torch.testing.assert_close(module(tensor, *scalars), interpolate(tensor, 0.99), atol=0, rtol=0)


def test_lift_scalars_keeps_large_integer_exact():
    step = torch.tensor(2**60)
    module, scalars = trace_and_lift(lambda tensor, number: [tensor - number], step, 2**60 - 1)
    assert module(step, *scalars)[0].item() == 1


@pytest.mark.parametrize(
    ("shape", "exponent", "is_lifted"),
    [((3,), 2, False), ((3,), 3.0, False), ((3,), -0.5, False), ((3,), 0.6, True), ((), 2, False), ((), 2.0, True)],
)
def test_lift_scalars_keeps_cheap_exponents(shape, exponent, is_lifted):
    _, scalars = trace_and_lift(lambda tensor, number: [tensor**number], torch.ones(shape), exponent)
    assert bool(scalars) == is_lifted


@needs_compiler
def test_compiled_lifted_graph_computes_eager_results_for_other_number(tmp_path):
    def compute(tensors, number):
        return [result for tensor in tensors for result in compute_with_number(tensor, number)] + update_in_place(
            tensors[0], number
        )

    def lift(number):
        examples = [tensor.clone() for tensor in inputs]
        return lift_scalars(inductor.trace_function(lambda *tensors: compute(tensors, number), examples)[0])

    inputs = [torch.arange(20.0), torch.tensor(5), torch.arange(20.0).bfloat16()]
    module, traced_scalars = lift(0.5)
    kernel = build_kernel(lambda *tensors: module(*tensors), [*map(torch.clone, inputs), *traced_scalars], tmp_path)
    actual = kernel([*map(torch.clone, inputs), *lift(0.75)[1]])
    torch.testing.assert_close(actual, compute(inputs, 0.75))
