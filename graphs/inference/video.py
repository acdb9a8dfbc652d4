"""Rendering episodes to a video file, which needs no display, or to a window."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import gymnasium
import numpy as np

from components.envs.adapters import rendering
from graphs.envs.vector_env import VectorEnv
from graphs.errors import RunError, SpecError, describe_exception
from graphs.inference.video_encoding import GifEncoder, Mp4Encoder, VideoEncoder
from graphs.io import write_file

_MAX_GRID_WIDTH = 720
_MAX_GIF_FPS = 25
_DEFAULT_FPS = 30
_LABEL_FONT_SIZE = 13
_LABEL_BACKGROUND = "#1b2430"


def require_render_mode(env: gymnasium.Env, env_id: str, render_mode: str) -> None:
    """Raise a `SpecError` unless `env` can render in `render_mode` on this machine.

    Trying is not enough: without a display, some OpenGL libraries abort the process.
    """
    flag = "--watch" if render_mode == "human" else "--video"
    if render_mode not in env.metadata.get("render_modes", ()):
        raise SpecError(f"the env {env_id} lacks the render mode '{render_mode}'", flag)
    if render_mode == "human" and not rendering.has_display():
        raise SpecError("there is no display to open a window on; use --video FILE", flag)
    if message := rendering.describe_missing_backend(env):
        raise SpecError(message, flag)


def center_cameras(vector_env: VectorEnv) -> None:
    """Aim the camera of every env at the position that its latest `info` reports."""
    for env, info in zip(vector_env.local_envs, vector_env.get_infos(range(vector_env.num_envs)), strict=True):
        rendering.center_camera(env, info)


class VideoRecorder:
    """Writes an MP4 or GIF file to `path`, as a grid with one tile for every env, captioned by `labels`.

    Use it as a context manager. `path` is replaced only by a complete video, and a failure to write raises `RunError`.
    """

    def __init__(self, path: Path, labels: Sequence[str]) -> None:
        if path.suffix.lower() not in (".mp4", ".gif"):
            raise SpecError("a video is MP4 or GIF; use a path that ends in .mp4 or .gif", f"--video {path}")
        if not path.parent.is_dir():
            raise SpecError(f"the directory {path.parent} does not exist", f"--video {path}")
        self.path = path
        self.labels = labels
        self._column_count = _choose_column_count(len(labels))
        self._is_gif = path.suffix.lower() == ".gif"
        self._encoder: VideoEncoder | None = None
        self._fps: float = _DEFAULT_FPS
        self._frame_shape: tuple[int, ...] = ()
        self._step_count = 0
        self._steps_per_frame = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        elif self._encoder is not None:
            self._encoder.close()

    def record_frame(self, vector_env: VectorEnv) -> None:
        """Append the envs' current frames. Call it after every step; a GIF skips steps to limit its frame rate."""
        if self._step_count == 0:
            self._configure_rendering(vector_env)
        if self._step_count % self._steps_per_frame == 0:
            center_cameras(vector_env)
            grid = self._tile_frames([_render_frame(env) for env in vector_env.local_envs])
            with self._report_write_errors():
                self._encoder = self._encoder or self._create_encoder(*grid.shape[:2])
                self._encoder.append_frame(grid)
        self._step_count += 1

    def close(self) -> None:
        """Write the file, if any frame was recorded."""
        if self._encoder is not None:
            with self._report_write_errors(), contextlib.closing(self._encoder):
                write_file(self.path, self._encoder.finish())

    def _configure_rendering(self, vector_env: VectorEnv) -> None:
        steps_per_second = vector_env.local_envs[0].metadata.get("render_fps") or _DEFAULT_FPS
        if self._is_gif:
            self._steps_per_frame = math.ceil(steps_per_second / _MAX_GIF_FPS)
        self._fps = steps_per_second / self._steps_per_frame
        for env in vector_env.local_envs:
            # The time of software rendering is proportional to the pixel count, and a tile is small.
            rendering.limit_render_width(env, _MAX_GRID_WIDTH // self._column_count)

    def _create_encoder(self, height: int, width: int) -> VideoEncoder:
        return GifEncoder(self._fps) if self._is_gif else Mp4Encoder(self._fps, height, width)

    @contextlib.contextmanager
    def _report_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write the video {self.path}: {error}") from error

    def _tile_frames(self, frames: list[np.ndarray]) -> np.ndarray:
        """Arrange `frames`, each `[height, width, 3]`, in one labeled image no wider than `_MAX_GRID_WIDTH`."""
        from PIL import Image, ImageDraw

        # The size of the first frame applies to all, because a video has one size.
        self._frame_shape = self._frame_shape or frames[0].shape[:2]
        frame_height, frame_width = self._frame_shape
        scale = min(_MAX_GRID_WIDTH / self._column_count / frame_width, 1)
        # H.264 requires even dimensions.
        tile_height = round(frame_height * scale / 2) * 2
        tile_width = round(frame_width * scale / 2) * 2
        row_count = math.ceil(len(frames) / self._column_count)

        grid = Image.new("RGB", (self._column_count * tile_width, row_count * tile_height), "white")
        for index, (frame, label) in enumerate(zip(frames, self.labels, strict=True)):
            tile = Image.fromarray(frame).resize((tile_width, tile_height))
            if label:
                canvas = ImageDraw.Draw(tile)
                label_width = canvas.textlength(label, font_size=_LABEL_FONT_SIZE)
                canvas.rectangle((0, 0, label_width + 8, _LABEL_FONT_SIZE + 6), _LABEL_BACKGROUND)
                canvas.text((4, 2), label, "white", font_size=_LABEL_FONT_SIZE)
            row, column = divmod(index, self._column_count)
            grid.paste(tile, (column * tile_width, row * tile_height))
        return np.asarray(grid)


def _choose_column_count(tile_count: int) -> int:
    """Return the column count of a square grid, or one more if only that leaves no cell empty."""
    column_count = math.ceil(math.sqrt(tile_count))
    if tile_count % column_count != 0 and tile_count % (column_count + 1) == 0:
        return column_count + 1
    return column_count


def _render_frame(env: gymnasium.Env) -> np.ndarray:
    try:
        return rendering.render_frame(env)
    except Exception as error:
        raise SpecError(f"the env failed to render a frame: {describe_exception(error)}", "--video") from error
