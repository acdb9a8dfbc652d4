import pytest
from torch._inductor import cpu_vec_isa

from graphs.backends.compiler_pool import CompilerPool
from graphs.backends.inductor_patches import apply_patches
from tests.graphs.backends.helpers import needs_tuned_tier


@needs_tuned_tier
def test_vector_isa_is_accepted_without_trial_build(monkeypatch):
    monkeypatch.setattr("torch._inductor.codecache.write", lambda *_, **__: pytest.fail("a trial build was started"))
    with CompilerPool() as pool, apply_patches({}, pool):
        assert cpu_vec_isa.VecAVX2().check_build("")
