import ast
import importlib.util
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from graphs.backends import cancellation, compiler_pool, kernel_cache, tiers
from graphs.backends.cpu import autotune, kernel_builder, scalar_lifting, verification

pytestmark = pytest.mark.usefixtures("empty_cache")
select_cache_directory = kernel_cache.get_cache_directory.__wrapped__


def list_imported_backend_files(path):
    """Return the files of `graphs.backends` from which the module at `path` imports a name."""
    files = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("graphs.backends"):
            module = importlib.util.find_spec(node.module)
            is_package = module.submodule_search_locations is not None
            for alias in node.names:
                submodule = importlib.util.find_spec(f"{node.module}.{alias.name}") if is_package else None
                files.append(Path((submodule or module).origin))
    return files


def test_build_sources_include_every_module_that_builder_imports():
    sources = kernel_cache.list_build_sources()
    assert Path(kernel_builder.__file__) in sources
    imported_files = {file for source in sources for file in list_imported_backend_files(source)}
    # The result of `scalar_lifting` is part of each key.
    non_generating_modules = [autotune, cancellation, compiler_pool, kernel_cache, scalar_lifting, tiers, verification]
    assert imported_files - set(sources) == {Path(module.__file__) for module in non_generating_modules}


def test_stage_entry_leaves_no_entry_after_error():
    entry_path = kernel_cache.get_entry_path("key")

    def write_partially():
        with kernel_cache.stage_entry(entry_path) as directory:
            (directory / "partial").touch()
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_partially()
    assert not entry_path.exists()
    assert kernel_cache.get_or_compute("key", lambda: 3) == 3


def test_stage_entry_yields_none_for_entry_that_is_locked_or_valid():
    entry_path = kernel_cache.get_entry_path("key")
    with kernel_cache.stage_entry(entry_path), kernel_cache.stage_entry(entry_path, wait=False) as directory:
        assert directory is None
        assert not entry_path.exists()
    assert kernel_cache.is_entry_valid(entry_path)
    with kernel_cache.stage_entry(entry_path) as directory:
        assert directory is None


@pytest.mark.parametrize(
    "corrupt_file",
    [
        pytest.param(lambda path: path.write_text(""), id="empty"),
        pytest.param(lambda path: path.write_text("12"), id="truncated"),
        pytest.param(Path.unlink, id="deleted"),
        pytest.param(lambda path: shutil.rmtree(path.parent.parent), id="cache_deleted"),
    ],
)
def test_get_or_compute_replaces_corrupt_entry(corrupt_file):
    kernel_cache.get_or_compute("key", lambda: 123)
    corrupt_file(kernel_cache.get_entry_path("key") / "measured.json")
    assert kernel_cache.get_or_compute("key", lambda: 456) == 456
    assert kernel_cache.get_or_compute("key", lambda: 789) == 456


def test_stage_entry_removes_files_of_killed_build():
    stale_directory = Path(f"{kernel_cache.get_entry_path('key')}abc.part")
    stale_directory.mkdir()
    kernel_cache.get_or_compute("key", lambda: 1)
    assert not stale_directory.exists()


def test_read_only_cache_is_replaced_by_temporary_cache_with_its_entries(monkeypatch):
    monkeypatch.setenv("SKILLWIRE_CACHE", "relative cache")
    read_only_directory = select_cache_directory()
    assert read_only_directory.is_absolute()
    monkeypatch.setattr(kernel_cache, "get_cache_directory", lambda: read_only_directory)
    kernel_cache.get_or_compute("old", lambda: 1)

    with mock.patch.object(tempfile, "TemporaryFile", side_effect=PermissionError):  # Root ignores file modes.
        temporary_directory = select_cache_directory()
    monkeypatch.setattr(kernel_cache, "get_cache_directory", lambda: temporary_directory)
    assert kernel_cache.get_or_compute("old", lambda: 2) == 1
    assert kernel_cache.get_or_compute("new", lambda: 3) == 3
    assert kernel_cache.is_entry_valid(kernel_cache.get_entry_path("new"))
    assert not (read_only_directory / kernel_cache.get_entry_path("new").name).exists()


def test_cache_that_cannot_be_created_is_replaced_by_temporary_cache(monkeypatch, write):
    monkeypatch.setenv("SKILLWIRE_CACHE", str(write("regular_file", "")))
    assert select_cache_directory().is_dir()
