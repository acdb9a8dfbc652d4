from pathlib import Path

import pytest

from graphs.io import write_file


@pytest.fixture
def deny_replace(monkeypatch):
    """Makes a number of calls of `Path.replace` fail, as on Windows while another process has the file open."""
    monkeypatch.setattr("graphs.io._REPLACE_RETRY_SECONDS", 0)
    replace = Path.replace
    errors = []

    def replace_unless_denied(source, target):
        if errors:
            raise errors.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_denied)
    return lambda count: errors.extend([PermissionError()] * count)


def test_write_file_retries_denied_replacement(deny_replace):
    deny_replace(8)
    write_file(Path("summary.json"), b"new")
    assert Path("summary.json").read_bytes() == b"new"


def test_write_file_keeps_old_content_if_replacement_stays_denied(deny_replace):
    path = Path("summary.json")
    path.write_bytes(b"old")
    deny_replace(9)
    with pytest.raises(PermissionError):
        write_file(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(Path().iterdir()) == [path]
