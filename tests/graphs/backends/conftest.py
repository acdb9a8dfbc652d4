import pytest

from graphs.backends import inductor, kernel_cache


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Replaces the kernel cache by an empty directory, and returns its path."""
    directory = tmp_path / "cache"
    directory.mkdir()
    monkeypatch.setattr(kernel_cache, "get_cache_directory", lambda: directory)
    return directory


@pytest.fixture
def built_modules(empty_cache, monkeypatch):
    """Replaces the C++ build by one whose kernels interpret their FX graphs. Returns the graphs built, in order."""
    modules = []

    def build_library(module, inputs, output_directory, decompositions, **options):
        (output_directory / "index").write_text(str(len(modules)))
        modules.append(inductor.apply_decompositions(module, inputs, decompositions))

    def load_library(directory):
        module = modules[int((directory / "index").read_text())]
        return inductor.disable_grad_and_autocast()(lambda arguments: module(*arguments))

    monkeypatch.setattr(inductor, "build_library", build_library)
    monkeypatch.setattr(inductor, "load_library", load_library)
    monkeypatch.setattr("graphs.backends.selection.find_compiler", lambda: "g++")
    return modules
