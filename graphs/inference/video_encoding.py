"""Encoding frames as the content of an MP4 or a GIF file. Every failure raises `OSError`."""

import contextlib
import io
import subprocess
import tempfile
from pathlib import Path
from typing import Protocol

import numpy as np


class VideoEncoder(Protocol):
    """An encoder of `[height, width, 3]` frames of `uint8`, all of one size."""

    def append_frame(self, frame: np.ndarray) -> None:
        """Encode `frame`."""

    def finish(self) -> bytes:
        """Return the complete video."""

    def close(self) -> None:
        """Release the encoder's resources, whether or not it has finished."""


class GifEncoder:
    """Encodes a looping GIF with `fps` frames per second, in memory."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._frames: list[np.ndarray] = []

    def append_frame(self, frame: np.ndarray) -> None:
        """Store `frame`."""
        self._frames.append(frame)

    def finish(self) -> bytes:
        """Return the complete video."""
        from PIL import Image

        first_image, *images = map(Image.fromarray, self._frames)
        buffer = io.BytesIO()
        first_image.save(buffer, "GIF", save_all=True, append_images=images, duration=1000 / self._fps, loop=0)
        return buffer.getvalue()

    def close(self) -> None:
        """Release the frames."""
        self._frames.clear()


class Mp4Encoder:
    """Encodes H.264 with `fps` frames per second, of an even `height` and `width`, into a temporary file.

    It runs ffmpeg itself, because imageio's writer ignores the exit status.
    """

    def __init__(self, fps: float, height: int, width: int) -> None:
        from imageio_ffmpeg import get_ffmpeg_exe

        input_options = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -".split()
        output_options = ["-vcodec", "libx264", "-pix_fmt", "yuv420p", "-crf", "25"]
        with contextlib.ExitStack() as stack:
            self._path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "video.mp4"
            self._log = stack.enter_context(tempfile.TemporaryFile())
            argv = [get_ffmpeg_exe(), "-v", "error", "-xerror", *input_options, *output_options, str(self._path)]
            self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=self._log)
            self._resources = stack.pop_all()

    def append_frame(self, frame: np.ndarray) -> None:
        """Send `frame` to ffmpeg."""
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(frame.tobytes())
        except OSError:  # A broken pipe, which is EINVAL on Windows.
            self._process.wait()
            raise self._make_exit_error() from None

    def finish(self) -> bytes:
        """Wait for ffmpeg, and return the complete video."""
        self._process.communicate()
        if self._process.returncode:
            raise self._make_exit_error()
        return self._path.read_bytes()

    def close(self) -> None:
        """End ffmpeg if it is running, and delete the temporary files."""
        with self._resources, contextlib.suppress(OSError), self._process:
            self._process.kill()

    def _make_exit_error(self) -> OSError:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        return OSError(
            f"ffmpeg exited with status {self._process.returncode} while writing {self._path}\n{log}".strip()
        )
