"""Builds several kernels at once: Python generates one kernel's code while the C++ compilers work on earlier ones."""

import contextlib
import time
from pathlib import Path
from typing import Any, NamedTuple, Self

from graphs.backends import kernel_cache
from graphs.backends.compiler_pool import CompilerPool
from graphs.backends.cpu.kernel_builder import KernelBuilder, KernelRequest
from graphs.backends.protocol import LogFunction

_SECONDS_PER_TRACING_SECOND = 6
"""The time to generate a kernel's code, relative to the time to trace it on the same machine under the same load."""
_TAIL_NODE_COUNT = 500
"""Compiling, linking and verifying the last kernel takes about as long as generating code for this many nodes."""


class _Build(NamedTuple):
    request: KernelRequest
    staging_directory: Path
    staging: contextlib.ExitStack
    """Holds the entry's lock. Its exit completes the entry, or discards it after an exception."""


class BuildQueue:
    """Builds kernels into the cache with `builder`, on up to `core_count` cores, by default all.

    It is a context manager. Its exit waits for all builds, or after an exception stops and discards them.
    """

    def __init__(self, builder: KernelBuilder, core_count: int | None = None) -> None:
        self.errors: dict[Path, Exception] = {}
        """The reason for each failed build, by the path of its entry."""
        self._builder = builder
        self._pool = CompilerPool(core_count)
        self._builds: list[_Build] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: Any) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._discard_builds)
            stack.enter_context(self._pool)  # It exits first, so that no compiler writes to a deleted directory.
            while self._builds and exception_type is None:
                self._finish_build(self._builds[0])

    def start_build(self, request: KernelRequest, wait: bool = False) -> None:
        """Start to build `request`, unless it is cached or has failed.

        If a build of it is in progress, return at once, or with `wait` build it if that one fails. Waiting while
        other builds of this queue hold their locks could deadlock.
        """
        for build in [build for build in self._builds if self._pool.is_done(build.staging_directory)]:
            self._finish_build(build)
        is_started = any(build.request.entry_path == request.entry_path for build in self._builds)
        if is_started or request.entry_path in self.errors:
            return
        try:
            with contextlib.ExitStack() as staging:
                staging_directory = staging.enter_context(kernel_cache.stage_entry(request.entry_path, wait))
                if staging_directory is not None:
                    with self._pool.reserve_core():
                        self._builder.start_build(request, staging_directory, self._pool)
                    self._builds.append(_Build(request, staging_directory, staging.pop_all()))
        except Exception as error:
            self.errors[request.entry_path] = error

    def start_builds(self, requests: list[KernelRequest], tracing_seconds: float, log: LogFunction) -> None:
        """Start the missing kernels among `requests`, largest first, and `log` an estimate of the time left for each.

        The first estimate is scaled from `tracing_seconds`, the time that tracing all of `requests` took.
        """
        seconds_per_node = _SECONDS_PER_TRACING_SECOND * tracing_seconds / max(_count_nodes(requests), 1)
        started_paths = {build.request.entry_path for build in self._builds} | self.errors.keys()
        missing_requests = [
            request
            for path, request in {request.entry_path: request for request in requests}.items()
            if path not in started_paths and not kernel_cache.is_entry_valid(path)
        ]
        missing_requests.sort(key=lambda request: request.node_count, reverse=True)
        start_time = time.monotonic()
        for index, request in enumerate(missing_requests):
            if index:
                seconds_per_node = (time.monotonic() - start_time) / _count_nodes(missing_requests[:index])
            seconds_left = seconds_per_node * (_count_nodes(missing_requests[index:]) + _TAIL_NODE_COUNT)
            position = f"kernel {index + 2} of {len(missing_requests) + 1}"
            log(f"compiling '{request.event_name}', {position}: about {seconds_left:.0f} s left")
            self.start_build(request)

    def _finish_build(self, build: _Build) -> None:
        """Wait for the library of `build`, verify it, and complete its entry."""
        # The build stays listed while it runs, so that an interrupt stops its compilers before deleting its directory.
        with contextlib.suppress(Exception):
            self._pool.wait(build.staging_directory)
        self._builds.remove(build)
        try:
            with build.staging:
                self._pool.wait(build.staging_directory)  # It raises the compiler's error.
                self._builder.verify_library(build.request, build.staging_directory)
        except Exception as error:
            self.errors[build.request.entry_path] = error

    def _discard_builds(self) -> None:
        """Exit each build's staging context as an exception does, so that its entry is not completed."""
        while self._builds:
            with contextlib.suppress(InterruptedError), self._builds.pop().staging:
                raise InterruptedError


def _count_nodes(requests: list[KernelRequest]) -> int:
    return sum(request.node_count for request in requests)
