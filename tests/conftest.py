import textwrap

import pytest
import torch
from hypothesis import settings

from tests import envs  # noqa: F401 (registers the test envs)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    """Each test is seeded, and runs in its own directory with its own record of trusted runs."""
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path / "state")


@pytest.fixture
def write(tmp_path):
    """Writes an indented block of text to a file, so that its first line is line 1."""

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_file
