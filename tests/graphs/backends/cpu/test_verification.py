import pytest
import torch

from graphs.backends import inductor
from graphs.backends.cpu.verification import KernelMismatchError, verify_kernel


def verify_function(kernel_function, reference_function, *arguments):
    module, _ = inductor.trace_function(lambda *inputs: reference_function(*inputs), [*map(torch.clone, arguments)])
    verify_kernel(lambda copies: kernel_function(*copies), module, list(arguments))


def update_weights(weights, gradient, *, lr=3e-4):
    weights.sub_(lr * gradient)
    return [torch.randn_like(weights)]


def test_verify_kernel_preserves_arguments_and_rng_state():
    weights = torch.ones(4)
    module, _ = inductor.trace_function(lambda *inputs: update_weights(*inputs), [torch.ones(4), torch.ones(4)])
    rng_state = torch.get_rng_state()
    verify_kernel(lambda copies: update_weights(*copies), module, [weights, torch.ones(4)])
    assert weights.tolist() == [1, 1, 1, 1]
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize(
    ("kernel_function", "result_name"),
    [
        pytest.param(lambda *arguments: update_weights(*arguments, lr=0), "argument 0", id="no_update"),
        pytest.param(lambda *arguments: update_weights(*arguments, lr=4e-4), "argument 0", id="other_step_size"),
        pytest.param(lambda *arguments: [update_weights(*arguments)[0] * torch.nan], "output 0", id="nan"),
        pytest.param(lambda *arguments: [update_weights(*arguments)[0].normal_()], "output 0", id="other_noise"),
        pytest.param(lambda *arguments: [update_weights(*arguments)[0][:1]], "shapes", id="other_shape"),
    ],
)
def test_verify_kernel_rejects_wrong_result(kernel_function, result_name):
    with pytest.raises(KernelMismatchError, match=result_name):
        verify_function(kernel_function, update_weights, torch.rand(64), torch.randn(64))


def test_verify_kernel_rejects_wrong_integer_output():
    with pytest.raises(KernelMismatchError):
        verify_function(lambda values: [values.argmin(1)], lambda values: [values.argmax(1)], torch.randn(8, 4))


def test_verify_kernel_accepts_amplified_rounding_of_near_zero_gradient():
    def compute_adam_step(samples, dtype=torch.float32):
        samples = samples.to(dtype)
        gradient = (samples - samples.mean(0)).sum(0).float()
        return [gradient / (gradient.abs() + 1e-8)]

    samples = torch.randn(64, 16)
    assert (compute_adam_step(samples)[0] - compute_adam_step(samples, torch.float64)[0]).abs().max() > 0.5
    verify_function(lambda samples: compute_adam_step(samples, torch.float64), compute_adam_step, samples)


def test_verify_kernel_accepts_float32_intermediates_of_bfloat16_graph():
    def apply_layers(inputs, weights):
        return [((inputs @ weights).relu() @ weights).bfloat16()]

    inputs, weights = torch.randn(2, 32, 32).bfloat16()
    verify_function(
        lambda inputs, weights: apply_layers(inputs.float(), weights.float()), apply_layers, inputs, weights
    )


def test_verify_kernel_accepts_tie_broken_by_rounding():
    last_bit = torch.tensor([0, 2**-24])
    verify_function(
        lambda values: [(values + last_bit).argmax()], lambda values: [values.argmax()], torch.full([2], 0.6)
    )
