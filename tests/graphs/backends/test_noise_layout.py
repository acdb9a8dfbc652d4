import pytest
import torch
from torch.nn import functional

from graphs.backends import inductor
from tests.graphs.backends.helpers import build_kernel, needs_compiler


@pytest.mark.parametrize("sample", [torch.rand_like, torch.randn_like, functional.dropout])
def test_decomposition_that_transposes_does_not_permute_noise(sample):
    inputs = [torch.ones(8, 3), torch.ones(3, 2)]
    module, _ = inductor.trace_function(lambda left, right: [sample(left @ right)], inputs)
    decompositions = {torch.ops.aten.mm.default: lambda left, right: (right[:, :, None] * left.t()[:, None]).sum(0).t()}
    decomposed_module = inductor.apply_decompositions(module, inputs, decompositions)
    torch.manual_seed(0)
    (expected,) = module(*inputs)
    torch.manual_seed(0)
    (actual,) = decomposed_module(*inputs)
    assert actual.tolist() == expected.tolist()


def sample_with_every_layout(left, right):
    """Inductor computes `column_major` in another stride order than eager code, which transposes and then copies."""
    column_major = (left + right).t()
    row_major = column_major.contiguous().sigmoid()
    samplers = [
        torch.rand_like,
        torch.randn_like,
        lambda template: torch.randint_like(template, 100),
        lambda template: torch.empty_like(template).exponential_(),
    ]
    samples = [sample(template) for sample in samplers for template in (column_major, row_major)]
    samples.append(functional.dropout(row_major))
    samples.append(torch.poisson(column_major * 9))
    return [sample.contiguous() for sample in samples]


@needs_compiler
def test_compiled_noise_equals_eager_noise(tmp_path):
    inputs = list(torch.rand(2, 6, 5, generator=torch.Generator().manual_seed(0)) / 2)
    kernel = build_kernel(sample_with_every_layout, inputs, tmp_path)
    torch.manual_seed(0)
    expected = sample_with_every_layout(*inputs)
    torch.manual_seed(0)
    torch.testing.assert_close(kernel(inputs), expected)


def test_hoist_noise_stops_at_first_operator_that_reads_values():
    def sample(rate):
        doubled = rate * 2
        return [torch.rand(3), torch.randn_like(doubled), torch.poisson(doubled), torch.randint(9, [3])]

    inputs = [torch.ones(3)]
    module, _ = inductor.trace_function(sample, inputs)
    names = [node.name for node in inductor.apply_decompositions(module, inputs, {}).graph.nodes]
    operator_names = [name for name in names if name.startswith(("rand", "mul", "poisson"))]
    assert operator_names == ["rand", "randn_like", "mul", "poisson", "randint"]
