"""Running code that was written for the CPU on tensors that are on a GPU."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from components.trees import list_leaves

CPU = torch.device("cpu")

_MAX_MIRROR_COUNT = 32
"""Every operation checks every mirror, so only this many of the latest arrays stay synchronized."""
_CROSS_DEVICE_FUNCTIONS = frozenset(("to", "type_as", "copy_", "grad", "backward", "__set__"))
"""These accept tensors on different devices, or depend on the identity of their arguments."""
_IN_PLACE_OPERATORS = frozenset(
    ("__setitem__", *(f"__i{name}__" for name in ("add", "sub", "mul", "div", "mod", "pow", "and", "or", "xor")))
)


@contextlib.contextmanager
def use_device(device: torch.device) -> Iterator[None]:
    """Create new tensors on `device`, with `allow_host_access`. For the CPU, this does nothing."""
    with contextlib.nullcontext() if device == CPU else device, allow_host_access(device, mirrors_arrays=True):
        yield


def bind_device[**P, T](function: Callable[P, T], device: torch.device) -> Callable[P, T]:
    """Return a version of `function` that runs under `use_device(device)`: `function` itself for the CPU."""
    return function if device == CPU else use_device(device)(function)


def allow_host_access(device: torch.device, mirrors_arrays: bool = False) -> contextlib.AbstractContextManager[object]:
    """Return a context in which NumPy can read tensors on `device`, and an operation can mix them with CPU tensors.

    With `mirrors_arrays`, such an array and its tensor see each other's changes, at a cost in every later operation.
    """
    if device == CPU:
        return contextlib.nullcontext()
    return _HostAccessMode(device, _MAX_MIRROR_COUNT if mirrors_arrays else 0)


@attrs.define(eq=False)
class _ArrayMirror:
    """An array that stands for the view that `tensor.numpy()` would return on the CPU."""

    tensor: Tensor
    array: np.ndarray
    synchronized_bytes: bytes
    synchronized_version: int

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> _ArrayMirror:
        array = tensor.numpy(force=True)
        return cls(tensor.detach(), array, array.tobytes(), _get_version(tensor))

    def synchronize(self) -> None:
        """Copy the array to the tensor or the tensor to the array, whichever was modified."""
        if self.array.tobytes() != self.synchronized_bytes:
            self.tensor.data.copy_(torch.from_numpy(self.array))  # Like NumPy, `.data` bypasses autograd.
        elif _get_version(self.tensor) != self.synchronized_version:
            self.array[...] = self.tensor.numpy(force=True)
        else:
            return
        self.synchronized_bytes = self.array.tobytes()
        self.synchronized_version = _get_version(self.tensor)


class _HostAccessMode(TorchFunctionMode):
    """Copies values between the host and `device` where an operation would otherwise raise an error."""

    def __init__(self, device: torch.device, max_mirror_count: int) -> None:
        super().__init__()
        self._device = device
        self._mirrors: deque[_ArrayMirror] = deque(maxlen=max_mirror_count)

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._synchronize_mirrors()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._synchronize_mirrors()
        result = self._call_function(func, args, kwargs or {})
        self._synchronize_mirrors()
        return result

    def _synchronize_mirrors(self) -> None:
        for mirror in self._mirrors:
            mirror.synchronize()

    def _call_function(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("numpy", "__array__") and not args[0].is_cpu:
            return self._view_as_array(args[0], *args[1:], **kwargs)
        generator = kwargs.get("generator")
        if generator is not None and generator.device == CPU:
            return self._sample_on_host(function, name, args, kwargs)
        tensors = [leaf for leaf in list_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name in _CROSS_DEVICE_FUNCTIONS or len({tensor.is_cpu for tensor in tensors}) < 2:
            return function(*args, **kwargs)
        if isinstance(kwargs.get("out"), Tensor):
            device = kwargs["out"].device
        else:
            device = tensors[0].device if _is_in_place(name) or name == "__getitem__" else self._device
        return function(*_move_tensors(args, device), **_move_tensors(kwargs, device))

    def _view_as_array(self, tensor: Tensor, dtype: Any = None, force: bool = False, copy: bool | None = None) -> Any:
        """Implement `numpy` and `__array__`. With any of the options, the result need not be a view."""
        if force or copy or dtype is not None or not self._mirrors.maxlen:
            return np.asarray(tensor.numpy(force=True), dtype)
        self._mirrors.append(_ArrayMirror.from_tensor(tensor))
        return self._mirrors[-1].array

    def _sample_on_host(self, function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call a random function whose `generator` belongs to the CPU."""
        if "device" in kwargs:
            kwargs = kwargs | {"device": CPU}
        with CPU:
            result = function(*_move_tensors(args, CPU), **_move_tensors(kwargs, CPU))
        return args[0].copy_(result) if _is_in_place(name) and args else result


def _is_in_place(function_name: str) -> bool:
    return function_name in _IN_PLACE_OPERATORS or (function_name.endswith("_") and not function_name.endswith("__"))


def _get_version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _move_tensors(value: Any, device: torch.device) -> Any:
    """Unlike `map_tree`, this keeps lists, which mean something else than tuples in an index."""
    if isinstance(value, Tensor):
        return value.to(device)
    if type(value) in (list, tuple):
        return type(value)(_move_tensors(item, device) for item in value)
    if type(value) is dict:
        return {key: _move_tensors(item, device) for key, item in value.items()}
    return value
