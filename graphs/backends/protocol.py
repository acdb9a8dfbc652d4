"""The interface between compiled regions and the device that runs them."""

import abc
import re
from collections.abc import Callable
from typing import ClassVar, NotRequired, TypedDict

from torch import Tensor, fx

from graphs.backends.inductor import Kernel
from graphs.backends.tiers import Tier

LogFunction = Callable[[str], None]

_LOCAL_PATH_PATTERN = re.compile(
    r"""
    [ ]\(.*?\)(?=[ ]runs[ ]eagerly:)            # A call's location in the spec, which differs after a resume.
    | (?<![\w.)\]/])/(?:[^/'":]*[^/'":\s]/)+    # The directories of an absolute path.
    """,
    re.VERBOSE,
)


class EngineRecord(TypedDict):
    """The execution settings that determine a run's results bit for bit.

    It is stored in every checkpoint and under `engine` in summary.json. `open_backend` adds the optional keys.
    """

    compiled: bool
    """Whether the run uses compiled kernels."""
    threads: int
    """The number of intra-op threads."""
    device: NotRequired[str]
    """The device on which the events run."""
    tier: NotRequired[Tier]
    """The tier that builds the CPU kernels. It is absent until the run has first opened the CPU backend."""
    onednn_from: NotRequired[int | None]
    """The oneDNN threshold: float32 matmuls with at least this many multiply-adds use its microkernel; None if none do.

    It is absent until the run has first opened the CPU backend.
    """
    eager_regions: NotRequired[list[str]]
    """In a compiled run, each call or region that has fallen back to eager code, with the reason."""


class Backend(abc.ABC):
    """Turns traced regions into kernels, and records which regions were compiled and which fell back to eager code.

    A subclass implements `create_kernel`.
    """

    compiles_all_regions: ClassVar[bool] = False
    """Whether to compile even the regions that are too short, or run too rarely, to become faster."""

    def __init__(self, log: LogFunction) -> None:
        self.log = log
        self.compiled_event_names: list[str] = []
        """For each kernel, in order of creation, the name of the event that it belongs to."""
        self.fallback_messages: list[str] = []
        """One message for each call or region that should have been compiled and runs eagerly."""
        self.eager_regions: list[str] = []
        """The distinct `fallback_messages` without local paths. A run replaces it with its engine record's list."""

    @property
    def kernel_count(self) -> int:
        """The number of kernels created so far, whether they were built or loaded from the cache."""
        return len(self.compiled_event_names)

    def compile_region(
        self, event_name: str, module: fx.GraphModule, inputs: list[Tensor], captured: list[Tensor]
    ) -> Kernel | None:
        """Return the result of `create_kernel` for these arguments, and record it in `compiled_event_names`."""
        kernel = self.create_kernel(event_name, module, inputs, captured)
        if kernel is not None:
            self.compiled_event_names.append(event_name)
        return kernel

    def record_fallback(self, message: str) -> None:
        """Log `message`, the reason why code runs eagerly, and add it to `fallback_messages` and `eager_regions`."""
        self.fallback_messages.append(message)
        portable_message = _LOCAL_PATH_PATTERN.sub("", message)
        if portable_message not in self.eager_regions:
            self.eager_regions.append(portable_message)
        self.log(f"warning: {message}")

    @abc.abstractmethod
    def create_kernel(
        self, event_name: str, module: fx.GraphModule, inputs: list[Tensor], captured: list[Tensor], /
    ) -> Kernel | None:
        """Create the kernel for `module`, a traced region of the event `event_name`. None keeps the region eager.

        `module` takes `inputs`, then the `captured` parameters and buffers. The kernel takes a list of tensors with the
        shapes and dtypes of `inputs`, and reads and updates `captured` in place. This method may run the kernel: the
        caller restores the graph's tensors afterwards.
        """
