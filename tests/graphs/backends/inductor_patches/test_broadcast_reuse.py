import contextlib

import pytest
import torch

from graphs.backends import inductor_patches
from tests.graphs.backends.helpers import generate_loop_source, needs_compiler, needs_tuned_tier


@needs_compiler
@needs_tuned_tier
@pytest.mark.parametrize("is_patched", [True, False])
def test_broadcast_value_is_computed_before_loop(is_patched, tmp_path, monkeypatch):
    if not is_patched:
        monkeypatch.setattr(inductor_patches, "realize_broadcast_values", contextlib.nullcontext)
    inputs = [torch.ones(()), torch.ones(64)]
    source = generate_loop_source(lambda step, weights: [weights * step.cos()], inputs, tmp_path)
    assert (source.index("std::cos(") < source.index("for(")) == is_patched
