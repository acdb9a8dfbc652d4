"""The tuned tier's modifications of Inductor's internals, one in each module, whose docstring states its measured gain.

`apply_patches` applies them for the duration of a build. The exception is `brgemm`, which registers a new operator.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from graphs.backends import tiers
from graphs.backends.compiler_pool import CompilerPool
from graphs.backends.inductor_patches.background_build import compile_in_background
from graphs.backends.inductor_patches.broadcast_reuse import realize_broadcast_values
from graphs.backends.inductor_patches.isa_checks import skip_isa_trial_builds
from graphs.backends.inductor_patches.persistent_pool import keep_large_pools
from graphs.backends.inductor_patches.serial_switch import add_serial_switch
from graphs.backends.inductor_patches.single_trace import add_decompositions
from graphs.backends.inductor_patches.unused_work import skip_unused_work
from graphs.backends.inductor_patches.wrapper_rewrite import rewrite_wrapper_source


class Patch(NamedTuple):
    """One modification of Inductor."""

    apply: Callable[[], contextlib.AbstractContextManager[object]]
    """Returns the context in which Inductor is modified."""
    torch_versions: tuple[str, ...]
    """The torch versions on which the patch's test has passed. It is not applied on any other."""


@contextlib.contextmanager
def apply_patches(decompositions: Mapping[Any, Callable[..., Any]], compiler_pool: CompilerPool) -> Iterator[None]:
    """Apply the patches for this tier and torch version until exit. The arguments are those of `build_library`."""
    patches = [
        Patch(functools.partial(compile_in_background, compiler_pool), ("2.11", "2.16")),
        Patch(rewrite_wrapper_source, ("2.11", "2.16")),  # It wraps the function that the previous patch replaces.
        Patch(functools.partial(add_decompositions, decompositions), ("2.11", "2.16")),
        Patch(skip_unused_work, ("2.16",)),
        Patch(realize_broadcast_values, ("2.11", "2.16")),
        Patch(keep_large_pools, ("2.16",)),
        Patch(add_serial_switch, ("2.11", "2.16")),
        Patch(skip_isa_trial_builds, ("2.11", "2.16")),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            if tiers.is_tuned_on(patch.torch_versions):
                stack.enter_context(patch.apply())
        yield
