"""Skips Inductor's trial build for each vector instruction set of the CPU. On Zen 3 they take 3 s."""

from contextlib import AbstractContextManager
from unittest import mock


def skip_isa_trial_builds() -> AbstractContextManager[object]:
    """Return a context in which the compiler is assumed to support every instruction set of the CPU except AMX."""
    from torch._inductor import cpu_vec_isa

    def check_build(isa: cpu_vec_isa.VecISA, _source: str) -> bool:
        return not isinstance(isa, cpu_vec_isa.VecAMX)

    return mock.patch.object(cpu_vec_isa.VecISA, "check_build", check_build)
