"""Tests the patches that shorten a build, on the sources and commands that reach the compiler."""

from pathlib import Path

import pytest
import torch
from torch._inductor.fx_passes import joint_graph

from graphs.backends import inductor, tiers
from graphs.backends.compiler_pool import CompilerPool
from graphs.backends.cpu.backend import find_compiler
from graphs.backends.inductor_patches import background_build
from tests.graphs.backends.helpers import build_kernel, needs_compiler, needs_tuned_tier

pytestmark = [needs_compiler, needs_tuned_tier]


def test_library_is_built_from_reduced_sources_and_precompiled_header(tmp_path, monkeypatch):
    sources = []
    run_compilers = CompilerPool.run_compilers

    def record_sources(pool, commands):
        for command in (command for command in commands if "-c" in command):
            sources.append(Path(command[command.index("-c") + 1]).read_text())
            assert Path(command[command.index("-include") + 1] + ".gch").exists()
            command.append("-Werror=invalid-pch")
            command.remove("-w")
        run_compilers(pool, commands)

    def multiply_rows(matrix, indices):
        return [((matrix + 1) @ matrix)[indices] * 2]

    monkeypatch.setattr(CompilerPool, "run_compilers", record_sources)
    monkeypatch.setattr(background_build, "_MAX_SOURCE_CHARACTERS", 10)
    monkeypatch.setattr(background_build, "_MAX_SINGLE_SOURCE_CHARACTERS", 10)
    inputs = [torch.rand(20, 20), torch.tensor([3, 1])]
    kernel = build_kernel(multiply_rows, inputs, tmp_path)
    assert len(sources) == 3  # The loops before the matmul, those after it, and the wrapper.
    assert not any("#include" in source or "std::move(inputs" in source for source in sources)
    torch.testing.assert_close(kernel(inputs), multiply_rows(*inputs))
    with pytest.raises(RuntimeError):
        kernel([inputs[0], torch.tensor([3, 20])])
    with pytest.raises(RuntimeError):
        kernel(inputs[:1])


def test_library_uses_decomposition_with_constant_tensor(tmp_path, monkeypatch):
    if tiers.get_torch_version() != "2.11":
        monkeypatch.setattr(joint_graph, "lazy_init", lambda *_: pytest.fail("the patterns were traced"))
    inputs = [torch.ones(12)]
    module, _ = inductor.trace_function(lambda tensor: [tensor.sin()], inputs)
    decompositions = {torch.ops.aten.sin.default: lambda tensor: tensor * torch.tensor([*range(12)])}
    with CompilerPool() as pool:
        options = {"decompositions": decompositions, "compiler": find_compiler(), "threads": 1, "compiler_pool": pool}
        inductor.build_library(module, inputs, tmp_path, **options)
        pool.wait(tmp_path)
    assert inductor.load_library(tmp_path)(inputs)[0].tolist() == [*range(12)]
