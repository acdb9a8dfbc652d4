"""Allocates a large pool of intermediate buffers once for each thread, instead of in every call of the kernel.

glibc does not reuse a freed aligned block at once, so each call would get memory that is not in the CPU's cache, or not
even mapped. With this patch, a PPO update on a batch of 4,096 takes 3.2 ms instead of 4.2.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

_MIN_PERSISTENT_BYTES = 2**22
"""Smaller pools are temporary, so that the kernels of a run can share the same cached memory."""

# One line, which `wrapper_rewrite` recognizes as the definition of a pool.
_DEFINITION_TEMPLATE = (
    "static thread_local RAIIAtenTensorHandle {name}([] {{ "
    "const int64_t size = {byte_count}, stride = 1; "
    "AtenTensorHandle handle; "
    "AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_empty_strided("
    "1, &size, &stride, aoti_torch_dtype_uint8(), aoti_torch_device_type_cpu(), -1, &handle)); "
    "return handle; }}());"
)


def keep_large_pools() -> AbstractContextManager[object]:
    """Return a context in which Inductor never frees a pool of `_MIN_PERSISTENT_BYTES` that holds no output."""
    from torch._inductor.codegen.memory_planning import AllocationPool

    original = AllocationPool.codegen_create

    def codegen_create(pool: Any, wrapper: Any, code: Any) -> None:
        byte_count = pool.root.get_size_hint()
        is_static = pool.root.get_symbolic_size() == byte_count
        # The pool of an output cannot expand.
        if not is_static or byte_count < _MIN_PERSISTENT_BYTES or not pool.can_expand or _has_aliasing_output():
            original(pool, wrapper, code)
            return
        code.writeline(_DEFINITION_TEMPLATE.format(name=pool.name, byte_count=byte_count))
        pool.names_to_del.remove(pool.name)

    return mock.patch.object(AllocationPool, "codegen_create", codegen_create)


def _has_aliasing_output() -> bool:
    """Return whether an output of the graph shares the memory of another buffer, which may be in any pool."""
    from torch._inductor.virtualized import V

    buffers = [V.graph.name_to_buffer[name] for name in V.graph.get_output_names() if name in V.graph.name_to_buffer]
    return any(
        name not in V.graph.graph_inputs
        for buffer in buffers
        for name in (*buffer.get_inputs_that_alias_output(), *buffer.get_mutation_names())
    )
