"""The rules of the layout that import-linter cannot express."""

import re

from tests.helpers import ROOT


def list_files_matching(pattern, *directories):
    paths = [path for directory in directories for path in (ROOT / directory).rglob("*.py")]
    return [path.relative_to(ROOT).as_posix() for path in paths if re.search(pattern, path.read_text(), re.MULTILINE)]


def test_private_torch_modules_appear_only_in_backends():
    paths = list_files_matching(r"\btorch\._(?!_)", "components", "graphs")
    assert {path.startswith("graphs/backends/") for path in paths} == {True}


def test_tests_import_nothing_from_benchmarks():
    assert list_files_matching(r"^\s*(from|import) benchmarks\b", "tests") == []
