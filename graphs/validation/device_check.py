"""Selecting the device of a run, and rejecting a spec that this machine's GPU cannot train."""

from collections.abc import Callable

import torch

from components.introspection import walk_components
from components.memories import Replay
from graphs.assembly.graph import Graph
from graphs.runtime.device_context import CPU
from graphs.spec.loader import Spec
from graphs.validation.memory_estimate import validate_memory_requirement
from graphs.validation.validate import ValidatedSpec


def require_device(validated: ValidatedSpec) -> torch.device:
    """Return the device of `run.device`, initialized. Raise `SpecError` if it is missing or too small."""
    spec = validated.dry_run_graph.spec
    if cause := _find_unavailability_cause(spec):
        node = spec.tree.get("run").get("device")
        raise node.make_error(f"cannot use '{spec.run.device}': {cause}, or set run.device to cpu")
    if torch.device(spec.run.device) == CPU:
        return CPU
    device = _initialize_gpu(torch.device(spec.run.device).index)
    _require_device_memory(validated.dry_run_graph, device)
    return device


def select_resume_device(validated: ValidatedSpec, log: Callable[[str], None]) -> torch.device:
    """Return the result of `require_device`. If the GPU is missing, `log` a warning and return the CPU."""
    spec = validated.dry_run_graph.spec
    if _find_unavailability_cause(spec) is None:
        return require_device(validated)
    log(
        f"warning: this machine has no '{spec.run.device}', so the run continues on the CPU, "
        "and will differ from one that stays on the GPU"
    )
    return CPU


def _require_device_memory(graph: Graph, device: torch.device) -> None:
    """Raise `SpecError` if the networks or a replay of the dry run's `graph` do not fit on `device`."""
    validate_memory_requirement(graph, device)
    for path, part in walk_components(graph.components):
        try:
            if isinstance(part, Replay):
                part.require_device_memory(device)
        except ValueError as error:
            raise graph.entries.get(path, graph.spec.tree).make_error(str(error)) from None


def _initialize_gpu(index: int | None) -> torch.device:
    torch.cuda.init()  # The GPUs' generators exist, and are seeded with the others, only after this.
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


def _find_unavailability_cause(spec: Spec) -> str | None:
    """Return why this machine lacks `run.device`, followed by a remedy, or None if it has that device."""
    device = torch.device(spec.run.device)
    if device == CPU:
        return None
    if not torch.backends.cuda.is_built():
        return "torch was built without CUDA; install a CUDA build of torch"
    if not torch.cuda.is_available():
        return "torch finds no GPU; check the driver with nvidia-smi"
    gpu_count = torch.cuda.device_count()
    if (device.index or 0) >= gpu_count:
        return f"this machine has {gpu_count} GPU(s); use an index below {gpu_count}"
    return None
