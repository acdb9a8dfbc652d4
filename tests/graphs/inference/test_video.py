import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

import graphs
import runner
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from tests.graphs.write_limits import limit_file_size
from tests.helpers import QUICK, ROOT

DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")


def train_briefly(spec, episode_length):
    graphs.train(spec, QUICK | {"env.max_episode_steps": episode_length}, "run", eager=True, quiet=True)


@pytest.fixture
def _without_display(monkeypatch):
    environment = {name: value for name, value in os.environ.items() if name not in DISPLAY_VARIABLES}
    monkeypatch.setattr(os, "environ", environment)


@pytest.mark.parametrize(
    ("arguments", "expected_shape"),
    [pytest.param([], (6, 320, 640, 3), id="grid"), pytest.param(["--skill", "2"], (6, 160, 160, 3), id="one_skill")],
)
@pytest.mark.usefixtures("_without_display")
def test_video_has_frame_per_step_and_tile_per_skill(arguments, expected_shape):
    train_briefly("diayn_point", episode_length=5)
    assert runner.main(["eval", "run", "--video", "video.mp4", *arguments]) == 0
    frames = imageio.imread("video.mp4")
    assert frames.shape == expected_shape

    # Every episode starts with the blue point in the center of its tile, on a light background.
    assert frames[0, 80, 80].tolist() == pytest.approx([37, 99, 235], abs=20)
    assert frames[0, 140, 20].tolist() == pytest.approx([245, 245, 245], abs=20)


@pytest.mark.parametrize("name", ["video.mp4", "video.gif"])
@pytest.mark.usefixtures("_without_display")
def test_video_write_failure_keeps_earlier_file(name):
    train_briefly("diayn_point", episode_length=5)
    evaluator = CheckpointEvaluator("run")
    evaluator.record_video(Path(name))
    earlier_content = Path(name).read_bytes()
    assert len(imageio.imread(name)) > 1
    with pytest.raises(graphs.RunError, match=f"cannot write the video {name}"), limit_file_size(200):
        evaluator.record_video(Path(name))
    assert Path(name).read_bytes() == earlier_content
    assert [path.name for path in Path().glob("*video*")] == [name]


@pytest.mark.usefixtures("_without_display")
def test_video_render_failure_keeps_earlier_file(monkeypatch):
    train_briefly("diayn_point", episode_length=5)
    Path("video.mp4").write_bytes(b"earlier")
    frames = [np.zeros((16, 16, 3), np.uint8)] * 2
    monkeypatch.setattr("components.envs.adapters.rendering.render_frame", lambda _: frames.pop())
    assert runner.main(["eval", "run", "--skill", "2", "--video", "video.mp4"]) == 2
    assert not frames
    assert Path("video.mp4").read_bytes() == b"earlier"


@pytest.mark.usefixtures("_without_display")
def test_video_reports_early_exit_of_ffmpeg(monkeypatch, capsys):
    train_briefly("diayn_point", episode_length=5)
    monkeypatch.setattr("imageio_ffmpeg.get_ffmpeg_exe", lambda: "false")
    assert runner.main(["eval", "run", "--video", "video.mp4"]) == 1
    assert "ffmpeg exited with status 1" in capsys.readouterr().err
    assert not Path("video.mp4").exists()


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="rendering MuJoCo needs OSMesa (libosmesa6)")
@pytest.mark.usefixtures("_without_display")
def test_video_renders_mujoco_without_display():
    train_briefly("metra_tripod", episode_length=3)
    # MuJoCo selects its OpenGL backend on import, so this needs a new process.
    argv = [sys.executable, ROOT / "runner.py", "eval", "run", "--skill", "1,0", "--video", "video.gif", "--json"]
    process = subprocess.run(argv, env=os.environ, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["episodes"] == 1
    assert imageio.imread("video.gif").std() > 10


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
@pytest.mark.usefixtures("_without_display")
def test_video_without_opengl_backend_names_missing_package(monkeypatch, capsys):
    train_briefly("metra_tripod", episode_length=3)
    monkeypatch.setattr(ctypes.util, "find_library", lambda _: None)
    assert runner.main(["eval", "run", "--skill", "1,0", "--video", "video.gif"]) == 2
    assert "apt install libosmesa6" in capsys.readouterr().err
    assert not Path("video.gif").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--video", "video.avi"], "a video is MP4 or GIF"),
        (["--video", "missing/video.mp4"], "the directory missing does not exist"),
        (["--watch"], "lacks the render mode 'human'"),
    ],
)
@pytest.mark.usefixtures("_without_display")
def test_eval_rejects_invalid_rendering_arguments(capsys, arguments, expected_message):
    train_briefly("diayn_point", episode_length=5)
    assert runner.main(["eval", "run", *arguments]) == 2
    assert expected_message in capsys.readouterr().err
