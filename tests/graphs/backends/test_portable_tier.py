from unittest import mock

import pytest
import torch

import graphs
from graphs.backends import inductor, kernel_cache, precompile, tiers
from graphs.backends.cpu import kernel_builder
from tests.graphs.backends.helpers import needs_compiler
from tests.helpers import read_weights, train


@needs_compiler
def test_portable_tier_trains_verifies_and_resumes(tmp_path, monkeypatch):
    cache_directory = tmp_path / "a user's cache"
    verify_kernel = mock.Mock(wraps=kernel_builder.verify_kernel)
    monkeypatch.setattr(kernel_builder, "verify_kernel", verify_kernel)
    monkeypatch.setattr(kernel_cache, "get_cache_directory", lambda: cache_directory)
    monkeypatch.setattr(precompile, "_count_useful_processes", lambda *_: 0)
    monkeypatch.setattr(inductor, "apply_patches", lambda *_: pytest.fail("a patch was applied"))
    monkeypatch.setenv(tiers.TIER_VARIABLE, "portable")
    uninterrupted = train(eager=False, run__steps=40)
    interrupted = train(eager=False, run__steps=30)
    monkeypatch.delenv(tiers.TIER_VARIABLE)
    resumed = graphs.resume(interrupted, 40, quiet=True)

    assert resumed.summary["engine"]["tier"] == "portable"
    assert resumed.summary["engine"]["eager_regions"] == []
    assert len(list(cache_directory.glob("*/kernel.pt2"))) == 2
    assert verify_kernel.call_count == 2
    torch.testing.assert_close(read_weights(resumed), read_weights(uninterrupted), atol=0, rtol=0)
    torch.testing.assert_close(read_weights(resumed), read_weights(train(run__steps=40)), atol=1e-4, rtol=1e-3)


def test_kernel_key_includes_tier(monkeypatch):
    inputs = [torch.ones(3)]
    module, _ = inductor.trace_function(lambda value: [value.sin()], inputs)
    builder = kernel_builder.KernelBuilder("g++", threads=1, onednn_threshold=None)
    entry_paths = set()
    for tier in ("tuned", "portable"):
        monkeypatch.setattr(tiers, "get_tier", lambda tier=tier: tier)
        entry_paths.add(builder.create_request("act", module, inputs).entry_path)
    assert len(entry_paths) == 2


@pytest.mark.parametrize("tier", ["tuned", "portable"])
def test_layout_guard_rejects_other_shape_strides_or_dtype(tier):
    matrix = torch.ones(3, 3)
    with tiers.use_tier(tier):
        matches_layout = inductor.make_layout_guard([matrix])
    assert matches_layout(torch.zeros(3, 3))
    assert not matches_layout(matrix[:2])
    assert not matches_layout(matrix.t())
    assert not matches_layout(matrix.double())
