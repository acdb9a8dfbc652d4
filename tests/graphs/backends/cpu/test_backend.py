import platform

import pytest
import torch

from graphs.backends import inductor, kernel_cache
from graphs.backends.cpu import kernel_builder
from graphs.backends.cpu.backend import CpuBackend, RequestRecorder, find_compiler
from graphs.backends.cpu.verification import KernelMismatchError
from tests.graphs.backends.helpers import needs_compiler, run_with_backend


def create_doubling_kernel(backend=None):
    inputs = [torch.ones(3)]
    module, captured = inductor.trace_function(lambda value: [value * 2], inputs)
    return (backend or CpuBackend(1, lambda _: None, None)).create_kernel("double", module, inputs, captured)


@pytest.fixture
def wrong_kernels(built_modules, monkeypatch):
    """Makes every kernel add 1 to its outputs."""
    load_library = inductor.load_library

    def load_wrong_library(directory):
        kernel = load_library(directory)
        return lambda arguments: [output + 1 for output in kernel(arguments)]

    monkeypatch.setattr(inductor, "load_library", load_wrong_library)


@needs_compiler
def test_cpu_backend_builds_in_cache_path_with_space_and_quote(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "get_cache_directory", lambda: tmp_path / "a user's cache")
    (output,) = create_doubling_kernel()([torch.arange(3.0)])
    assert output.tolist() == [0, 2, 4]


def test_cpu_backend_rebuilds_truncated_kernel(built_modules, empty_cache):
    create_doubling_kernel()
    create_doubling_kernel()
    assert len(built_modules) == 1
    (library_path,) = empty_cache.glob("*/index")
    library_path.write_bytes(b"")
    create_doubling_kernel()
    assert len(built_modules) == 2


def test_cpu_backend_rebuilds_kernel_for_other_compiler_or_libc(built_modules, monkeypatch):
    monkeypatch.setattr("graphs.backends.cpu.backend.find_compiler", lambda: "g++")
    create_doubling_kernel()
    monkeypatch.setattr(kernel_builder, "get_compiler_version", lambda _: "g++ 99")
    create_doubling_kernel()
    assert len(built_modules) == 2
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "99"))
    create_doubling_kernel()
    assert len(built_modules) == 3


@pytest.mark.usefixtures("wrong_kernels")
def test_cpu_backend_does_not_cache_wrong_kernel(empty_cache):
    with pytest.raises(KernelMismatchError):
        create_doubling_kernel()
    assert list(empty_cache.glob("*/")) == []


@pytest.mark.usefixtures("wrong_kernels")
def test_cpu_backend_runs_region_eagerly_instead_of_wrong_kernel():
    backend = CpuBackend(1, lambda _: None, None)
    run_with_backend(backend, "sac_pendulum", 2, event_name="choose")
    assert backend.kernel_count == 0
    (message,) = backend.eager_regions
    assert "disagrees with eager code" in message


@pytest.mark.usefixtures("wrong_kernels")
def test_cpu_backend_does_not_cache_wrong_kernel_that_is_built_ahead(built_modules, empty_cache):
    def find_requests(builder):
        recorder = RequestRecorder(builder)
        recorder.create_kernel("later", inductor.trace_function(lambda value: [value + 1], inputs)[0], inputs, [])
        return recorder.requests

    inputs = [torch.ones(3)]
    with pytest.raises(KernelMismatchError):
        create_doubling_kernel(CpuBackend(1, lambda _: None, None, find_requests))
    assert len(built_modules) == 2
    assert list(empty_cache.glob("*/")) == []


def test_cpu_backend_reuses_kernel_for_other_number(built_modules):
    inputs = [torch.ones(3)]
    backend = CpuBackend(1, lambda _: None, None)
    doubling_kernel = create_doubling_kernel(backend)
    module, _ = inductor.trace_function(lambda value: [value * 0.25], inputs)
    quartering_kernel = backend.create_kernel("quarter", module, inputs, [])
    assert len(built_modules) == 1
    assert doubling_kernel(inputs)[0].tolist() == [2, 2, 2]
    assert quartering_kernel(inputs)[0].tolist() == [0.25, 0.25, 0.25]


@pytest.mark.usefixtures("empty_cache")
def test_cpu_backend_passes_clang_to_inductor_when_it_is_the_only_compiler(monkeypatch):
    def raise_selected_compiler(_module, _inputs, options):
        with torch._inductor.config.patch(options):
            raise LookupError(*torch._inductor.config.cpp.cxx)

    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr("graphs.backends.cpu.backend.get_compiler_version", {"clang++": "clang 14"}.get)
    monkeypatch.setattr("torch._inductor.aot_compile", raise_selected_compiler)
    assert find_compiler() == "clang++"
    with pytest.raises(LookupError, match="clang"):
        create_doubling_kernel()
