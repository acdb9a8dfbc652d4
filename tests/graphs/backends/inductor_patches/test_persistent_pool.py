import torch

from graphs.backends.inductor_patches import persistent_pool
from tests.graphs.backends.helpers import build_kernel, needs_compiler, needs_tuned_tier


@needs_compiler
@needs_tuned_tier
def test_kernel_allocates_intermediate_pool_once_and_outputs_in_every_call(tmp_path, monkeypatch):
    monkeypatch.setattr(persistent_pool, "_MIN_PERSISTENT_BYTES", 1)
    weight = torch.ones(16, 16)

    def multiply_twice(value, weight):
        return [(value @ weight) @ weight]

    kernel = build_kernel(multiply_twice, [torch.ones(16, 16), weight], tmp_path)
    (first,) = kernel([torch.full((16, 16), 1.0), weight])
    inputs = [torch.full((16, 16), 2.0), weight]
    with torch.profiler.profile(profile_memory=True) as profile:
        (second,) = kernel(inputs)
    assert first.unique().tolist() == [256]
    assert second.unique().tolist() == [512]
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == second.nbytes
