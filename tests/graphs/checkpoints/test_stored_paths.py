import json
import types
from pathlib import Path, PureWindowsPath

import pytest

from graphs.checkpoints.stored_paths import make_paths_absolute, make_paths_relative


@pytest.mark.parametrize("is_remote", [False, True])
def test_saved_paths_follow_stored_files(tmp_path, is_remote):
    def encode(paths):
        return json.dumps([json.dumps(paths)] if is_remote else paths)

    paths = ["/café/levels/1.txt", "/café", "/café/other.txt"]
    stored_text = make_paths_relative(encode(paths), {Path("/café/levels/1.txt"): "code/levels/1.txt"})
    run_directory = tmp_path.resolve() / "résumé"
    expected = [f"{run_directory}/code/levels/1.txt", f"{run_directory}/code", "/café/other.txt"]
    assert make_paths_absolute(stored_text, run_directory) == encode(expected)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("root", ["C:\\café", "\\\\server\\share\\café"])
def test_saved_windows_paths_follow_stored_files(monkeypatch, root, is_remote):
    def encode(paths):
        return json.dumps([json.dumps(paths)] if is_remote else paths)

    monkeypatch.setattr("graphs.checkpoints.stored_paths.os", types.SimpleNamespace(sep="\\"))
    paths = [rf"{root}\levels\1.txt", root, rf"{root}\other.txt"]
    stored_text = make_paths_relative(encode(paths), {PureWindowsPath(paths[0]): "code/levels/1.txt"})
    assert stored_text == encode(["<run directory>/code/levels/1.txt", "<run directory>/code", paths[2]])
    run_directory = types.SimpleNamespace(resolve=lambda: PureWindowsPath(r"D:\résumé"))
    expected = [r"D:\résumé\code\levels\1.txt", r"D:\résumé\code", paths[2]]
    assert make_paths_absolute(stored_text, run_directory) == encode(expected)
