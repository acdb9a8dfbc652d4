import torch

from graphs.backends.inductor_patches import wrapper_rewrite
from tests.graphs.backends.helpers import build_kernel, needs_compiler, needs_tuned_tier

POOL_ALLOCATION = "aoti_torch__alloc_from_pool"


def compute_with_mixed_buffers(left, right):
    """Needs buffers that only loops use, slices of buffers, a dtype view, and buffers that torch's operators read."""
    normalized = left / left.sum(1, keepdim=True)
    column_maxima = left.amax(0, keepdim=True).expand(len(left), -1)
    joined = torch.cat([normalized.softmax(0), right.log_softmax(1), column_maxima], 1)
    packed = joined.bfloat16().view(torch.float32).t().contiguous()
    return [(joined @ joined.t()).tanh().sum(0), packed.amax(1) - packed.amin(1), joined[:, 30:].sort(1).values]


@needs_compiler
@needs_tuned_tier
def test_wrapper_rewrite_removes_tensors_and_preserves_results(tmp_path, monkeypatch):
    sources = {}
    inline_buffer_addresses = wrapper_rewrite.inline_buffer_addresses

    def record_sources(source):
        sources["original"] = source
        sources["rewritten"] = inline_buffer_addresses(source)
        return sources["rewritten"]

    monkeypatch.setattr(wrapper_rewrite, "inline_buffer_addresses", record_sources)
    left, right = torch.rand(2, 20, 24)
    kernel = build_kernel(compute_with_mixed_buffers, [left, right], tmp_path)
    assert 0 < sources["rewritten"].count(POOL_ALLOCATION) < sources["original"].count(POOL_ALLOCATION)

    first_results = kernel([left, right])
    torch.testing.assert_close(kernel([right, left]), compute_with_mixed_buffers(right, left))
    # Checked last, since the second call must not overwrite the results of the first.
    torch.testing.assert_close(first_results, compute_with_mixed_buffers(left, right))
