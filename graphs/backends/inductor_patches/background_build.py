"""Compiles the C++ that AOTInductor generates in a `CompilerPool`, while Python generates the next kernel.

All source files share one precompiled header, which takes 5 s once and saves 2 s on each file. With the reduced wrapper
of `minimal_wrapper`, a SAC update takes 3.5 s of compiler time instead of 12 s, and acting 1 s instead of 10 s.
"""

import functools
import math
import re
import shlex
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

import attrs
import torch

from graphs.backends import kernel_cache
from graphs.backends.compiler_pool import CompilerPool, get_compiler_version
from graphs.backends.inductor_patches.minimal_wrapper import WRAPPER_HEADERS, reduce_wrapper

_LOOP_HEADER = "torch/csrc/inductor/cpp_prefix.h"
_LOOP_HEADER_PATTERN = re.compile(rf"#include <{re.escape(_LOOP_HEADER)}>\n")
_HEADER_FILE = "prefix.h"
_MAX_SOURCE_CHARACTERS = 200_000
"""Longer loop sources are divided. It is independent of the number of cores, so that the machine code is too."""
_MAX_SINGLE_SOURCE_CHARACTERS = 50_000
"""A smaller kernel is one source file, because each file costs 0.5 s more."""
_LOCK_POLL_SECONDS = 0.1


@attrs.frozen
class _Toolchain:
    """The commands that Inductor would run, without their sources and targets."""

    compile_command: list[str]
    link_flags: list[str]


def compile_in_background(pool: CompilerPool) -> AbstractContextManager[object]:
    """Return a context in which AOTInductor submits each library to `pool`, under the directory of its output path."""
    from torch._inductor import config
    from torch._inductor.codecache import AotCodeCompiler

    def submit_library(
        graph: Any, wrapper_source: str, loop_source: str, operators_json: str | None, **_options: Any
    ) -> str:
        library_path = Path(config.aot_inductor.output_path)
        toolchain = _get_toolchain()
        header_path = _submit_header(pool, toolchain)
        if operators_json:  # It lists the operators that have no C binding, for the loader.
            library_path.with_suffix(".json").write_text(operators_json)
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            constants = graph.constants.values()
            wrapper = reduce_wrapper(wrapper_source, len(graph.graph_inputs), len(graph.graph_outputs), constants)
        sources = _divide_sources(loop_source, wrapper)
        pool.submit(
            library_path.parent, functools.partial(_build_library, pool, toolchain, header_path, sources, library_path)
        )
        return str(library_path)

    return mock.patch.object(AotCodeCompiler, "compile", submit_library)


def _get_toolchain() -> _Toolchain:
    """Return the commands for Inductor's current configuration."""
    from torch._inductor.cpp_builder import CppTorchDeviceOptions
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    options = CppTorchDeviceOptions(vec_isa=pick_vec_isa(), device_type="cpu", aot_mode=True, shared=False)
    flags = [f"-{flag}" for flag in options.get_cflags() if flag != "Wall"] + options.get_passthrough_args()
    compile_command = [
        options.get_compiler(),
        *shlex.split(" ".join(flags)),
        "-fPIC",
        "-w",  # torch's headers cause thousands of warnings, which are never shown.
        *(f"-D{definition.strip()}" for definition in options.get_definitions()),
        *(f"-I{directory}" for directory in options.get_include_dirs()),
    ]
    link_flags = [
        "-shared",
        *shlex.split(" ".join(f"-{flag}" for flag in options.get_ldflags())),
        # The linker takes 0.2 s to read libtorch_cpu, and the loader finds it as a dependency of libtorch.
        "-Wl,--no-as-needed",
        *(f"-l{library}" for library in options.get_libraries() if library != "torch_cpu"),
        *(f"-L{directory}" for directory in options.get_libraries_dirs()),
    ]
    return _Toolchain(compile_command, link_flags)


def _submit_header(pool: CompilerPool, toolchain: _Toolchain) -> Path:
    """Start to precompile the header for `toolchain`, unless it is cached. Return the path to include."""
    loop_header_path = Path(torch.__file__).parent / "include" / _LOOP_HEADER
    compiler_version = get_compiler_version(toolchain.compile_command[0])
    # Clang rejects a precompiled header whose sources have another modification time.
    key = f"header {toolchain.compile_command} {compiler_version} {loop_header_path.stat().st_mtime_ns}"
    entry_path = kernel_cache.get_entry_path(key)

    def write_header(directory: Path) -> None:
        headers = (*WRAPPER_HEADERS, _LOOP_HEADER)
        (directory / _HEADER_FILE).write_text("".join(f"#include <{header}>\n" for header in headers))
        # Clang records the path of its input, so the input cannot be the file in this temporary directory.
        includes = [argument for header in WRAPPER_HEADERS for argument in ("-include", header)]
        files = ["-x", "c++-header", str(loop_header_path), "-o", str(directory / f"{_HEADER_FILE}.gch")]
        pool.run_compilers([[*toolchain.compile_command, *includes, *files]])

    def create_header() -> None:
        while not kernel_cache.is_entry_valid(entry_path):
            # Blocking on another process's lock could not be canceled.
            with kernel_cache.stage_entry(entry_path, wait=False) as directory:
                if directory is not None:
                    write_header(directory)
                    return
            pool.sleep(_LOCK_POLL_SECONDS)

    pool.submit(entry_path, create_header)
    return entry_path / _HEADER_FILE


def _divide_sources(loop_source: str, wrapper_source: str) -> list[tuple[str, list[str]]]:
    """Return the text and the extra flags of each source file. The loops are divided into files of similar length."""
    functions = [function for function in _LOOP_HEADER_PATTERN.split(loop_source) if function.strip()]
    if len(loop_source) + len(wrapper_source) <= _MAX_SINGLE_SOURCE_CHARACTERS:
        return [("".join([*functions, wrapper_source]), [])]
    texts = [""] * min(math.ceil(len(loop_source) / _MAX_SOURCE_CHARACTERS), len(functions))
    for function in sorted(functions, key=len, reverse=True):
        texts[texts.index(min(texts, key=len))] += function
    # The wrapper only calls other functions, and optimizing it further is slow.
    return [*((text, []) for text in texts), (wrapper_source, ["-O1"])]


def _build_library(
    pool: CompilerPool,
    toolchain: _Toolchain,
    header_path: Path,
    sources: list[tuple[str, list[str]]],
    library_path: Path,
) -> None:
    """Compile `sources`, each a text with its extra flags, and link them into `library_path`."""
    pool.wait(header_path.parent)
    with tempfile.TemporaryDirectory(dir=library_path.parent) as source_directory:
        commands = []
        object_paths = []
        for index, (source, flags) in enumerate(sources):
            source_path = Path(source_directory) / f"{index}.cpp"
            source_path.write_text(source, encoding="utf-8")
            object_paths.append(str(source_path.with_suffix(".o")))
            files = ["-include", str(header_path), "-c", str(source_path), "-o", object_paths[-1]]
            commands.append([*toolchain.compile_command, *flags, *files])
        pool.run_compilers(commands)
        pool.run_compilers(
            [[*toolchain.compile_command, *object_paths, "-o", str(library_path), *toolchain.link_flags]]
        )
