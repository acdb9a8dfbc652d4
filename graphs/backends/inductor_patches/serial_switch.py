"""Lets a kernel that was built for several threads run on one, with the same bits, when a flag is set at run time.

Beside a busy process on two Zen 3 cores, a 256-wide SAC update takes 7.6 ms on one thread, 9.5 ms on two threads that
sleep while they wait, and 16 ms on two that busy-wait.
"""

import ctypes
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from unittest import mock

SERIAL_FLAG = ctypes.c_bool(False)
"""While it is true, the loops of every loaded kernel run on the calling thread, except for parallel reductions."""

_POINTER_NAME = "skillwire_serial_flag"
DECLARATION = f"""#ifndef SKILLWIRE_IS_PARALLEL
extern "C" {{ __attribute__((weak, visibility("default"))) const bool* {_POINTER_NAME} = nullptr; }}
#define SKILLWIRE_IS_PARALLEL (!({_POINTER_NAME} && *{_POINTER_NAME}))
#endif
"""
"""The C++ code that must precede `IF_CLAUSE` in a source file."""
IF_CLAUSE = "if(SKILLWIRE_IS_PARALLEL)"
"""The clause of an OpenMP `parallel` directive that makes it obey `SERIAL_FLAG`."""

_REGION_PATTERN = re.compile(
    r"^(?P<directive>(?P<indent> *)#pragma omp parallel num_threads\(\d+\))(?P<body>\n.*?^(?P=indent)\})",
    re.MULTILINE | re.DOTALL,
)


def add_serial_switch() -> AbstractContextManager[object]:
    """Return a context in which Inductor passes the source of each loop function through `add_if_clauses`."""
    from torch._inductor.codegen.cpp import KernelGroup

    original = KernelGroup.codegen_group
    return mock.patch.object(KernelGroup, "codegen_group", lambda *arguments: add_if_clauses(original(*arguments)))


def add_if_clauses(source: str) -> str:
    """Return the C++ `source` with `IF_CLAUSE` on each parallel region whose result is independent of its team size."""

    def add_clause(region: re.Match[str]) -> str:
        if "atomic_add" in region["body"]:  # The order of the additions would differ between runs.
            return f"{region['directive']} if(false){region['body']}"
        if "[tid]" in region["body"]:  # A reduction with one partial result per thread.
            return region[0]
        return f"{region['directive']} {IF_CLAUSE}{region['body']}"

    source, region_count = _REGION_PATTERN.subn(add_clause, source)
    return source.replace('extern "C"', f'{DECLARATION}extern "C"', 1) if region_count else source


def connect_serial_flag(library_path: Path) -> None:
    """Make the loaded library at `library_path` read `SERIAL_FLAG`."""
    with suppress(ValueError):  # A library without parallel regions has no such symbol.
        pointer = ctypes.c_void_p.in_dll(ctypes.CDLL(str(library_path)), _POINTER_NAME)
        pointer.value = ctypes.addressof(SERIAL_FLAG)
