"""Replaces tensors by raw pointers in the C++ wrapper that Inductor generates around a kernel's loops.

On each call, the wrapper creates a tensor for every buffer in its memory pool, although most are used only for their
address. On Zen 3, a 64-wide SAC update takes 170 µs instead of 209 µs.
"""

import collections
import re
from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest import mock

import torch

_BUFFER_DEFINITION_PATTERNS = [
    # An allocation from a pool, at an offset in bytes.
    re.compile(
        r"AtenTensorHandle (\w+);\s+\w+\(aoti_torch__alloc_from_pool\((?P<pool>pool\d+), (?P<offset>\d+)L?, "
        r"cached_torch_dtype_(?P<dtype>\w+), .*\s+auto (?P<name>buf\d+) = RAIIAtenTensorHandle\(\1\);"
    ),
    # A strided view of another buffer, at an offset in elements.
    re.compile(
        r"auto (?P<name>buf\d+) = \w+\(reinterpret_tensor_wrapper\((?P<base>buf\d+), [\w, ]*, (?P<offset>\d+)L?\)\);"
    ),
    # The reuse of another buffer.
    re.compile(r"auto (?P<name>buf\d+) = std::move\((?P<base>buf\d+)\);"),
    # A view of another buffer with a different dtype.
    re.compile(
        r"AtenTensorHandle (\w+);\s+\w+\(aoti_torch_cpu_view_dtype\((?P<base>buf\d+), "
        r"cached_torch_dtype_(?P<dtype>\w+), .*\s+RAIIAtenTensorHandle (?P<name>buf\d+)\(\1\);"
    ),
]


class _BufferLocation(NamedTuple):
    pool: str
    byte_offset: int
    element_size: int


def rewrite_wrapper_source() -> AbstractContextManager[object]:
    """Return a context in which AOTInductor passes each wrapper through `inline_buffer_addresses` before compiling."""
    from torch._inductor.codecache import AotCodeCompiler

    original = AotCodeCompiler.compile

    def compile_rewritten(graph: Any, wrapper_source: str, *arguments: Any, **options: Any) -> Any:
        return original(graph, inline_buffer_addresses(wrapper_source), *arguments, **options)

    return mock.patch.object(AotCodeCompiler, "compile", compile_rewritten)


def inline_buffer_addresses(source: str) -> str:
    """Return the wrapper `source` with pooled buffers addressed by offset, and without the tensors left unused.

    Code that matches no known pattern is left unchanged.
    """
    source = re.sub(r"(?m)^\s*//.*\n", "", source)  # A name in a comment must not count as a use.
    definitions = [match for pattern in _BUFFER_DEFINITION_PATTERNS for match in pattern.finditer(source)]
    definitions.sort(key=re.Match.start)
    locations = _locate_pooled_buffers(definitions)

    def replace_data_pointer(match: re.Match[str]) -> str:
        location = locations.get(match["name"])
        return f"({location.pool}_start + {location.byte_offset})" if location else match[0]

    def remove_release(match: re.Match[str]) -> str:
        return "" if match["name"] in locations or "pool" in match["name"] else match[0]

    source = re.sub(r"\b(?P<name>buf\d+)\.data_ptr\(\)", replace_data_pointer, source)
    # A pool must now live until the call returns, because no tensor may remain to keep it alive.
    source = re.sub(r"\b(?P<name>\w+)\.reset\(\);", remove_release, source)
    source = re.sub(r"RAIIAtenTensorHandle (pool\d+)\(.*", r"\g<0> char* \1_start = (char*)\1.data_ptr();", source)
    # In reverse order, because removing a view can leave its base unused.
    name_counts = _count_buffer_names(source)
    for definition in reversed(definitions):
        name = definition["name"]
        own_counts = _count_buffer_names(definition[0])
        if name in locations and name_counts[name] == own_counts[name] and definition[0] in source:
            source = source.replace(definition[0], "")
            name_counts.subtract(own_counts)
    return source


def _locate_pooled_buffers(definitions: list[re.Match[str]]) -> dict[str, _BufferLocation]:
    """Return the location of each buffer that is in a pool, by name. `definitions` must be in source order."""
    locations: dict[str, _BufferLocation] = {}
    for definition in definitions:
        groups = definition.groupdict()
        if "pool" in groups:
            base = _BufferLocation(groups["pool"], byte_offset=0, element_size=1)
        elif groups["base"] in locations:
            base = locations[groups["base"]]
        else:
            continue
        byte_offset = base.byte_offset + int(groups.get("offset", 0)) * base.element_size
        element_size = getattr(torch, groups["dtype"]).itemsize if "dtype" in groups else base.element_size
        locations[groups["name"]] = _BufferLocation(base.pool, byte_offset, element_size)
    return locations


def _count_buffer_names(source: str) -> collections.Counter[str]:
    return collections.Counter(re.findall(r"\bbuf\d+", source))
