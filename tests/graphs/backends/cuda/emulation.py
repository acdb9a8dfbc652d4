"""A GPU on a machine that has none: fake device tensors in the host's memory, and CUDA graphs that replay operators.

As on a GPU, an operator rejects a mix of devices and NumPy rejects the tensors. Transfers and host reads are recorded.
Unlike those of `FakeTensorMode`, the tensors have values, so a whole run can train, evaluate and resume on them. Their
device type is not `cuda`, because autograd asks the CUDA driver for the streams of such tensors.
"""

import contextlib
import functools
import traceback
import types
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from components.trees import list_leaves
from tests.helpers import ROOT

_aten = torch.ops.aten
_CPU = torch.device("cpu")
_DEVICE_TYPE = "emulated"
_MODE_KEYS = torch._C._TorchDispatchModeKey
_CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_COPY_OPERATORS = (_aten._to_copy, _aten.copy_)
_INDEX_OPERATORS = (_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_)
_SCALAR_REJECTING_OPERATORS = (_aten.cat, _aten.stack, _aten.index_copy_, _aten.scatter, _aten.scatter_, _aten.gather)
_STATUS_READING_OPERATORS = (_aten._linalg_eigh, _aten._linalg_check_errors, _aten._linalg_svd)
_HOST_READING_TAGS = frozenset((torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape))
_SOURCE_DIRECTORIES = (str(ROOT / "components"), str(ROOT / "graphs"))


def _to_host(value):
    """Replace each device tensor in `value` by a CPU tensor with the same memory."""
    if isinstance(value, Tensor) and not value.is_cpu:
        storage = value.untyped_storage().host_storage
        return torch.empty(0, dtype=value.dtype).set_(storage, value.storage_offset(), value.shape, value.stride())
    if isinstance(value, list | tuple):
        return [_to_host(item) for item in value]
    return _CPU if isinstance(value, torch.device) else value


def _to_device(value):
    """Replace each tensor in `value` by a device tensor with the same memory."""
    if isinstance(value, list | tuple):
        return type(value)(map(_to_device, value))
    if not isinstance(value, Tensor):
        return value
    tensor = torch._C._acc.create_empty_tensor((0,), value.dtype)
    source = value.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(source.data_ptr(), tensor.device, source.nbytes())
    storage.host_storage = source
    layout = value.storage_offset(), value.shape, value.stride()
    return _aten.set_.source_Storage_storage_offset.redispatch(_CPU_KEYS, tensor, storage, *layout)


def _list_written_tensors(operator, args, kwargs):
    if not operator._schema.is_mutable:
        return []
    arguments = operator._schema.arguments
    values = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
    names = [argument.name for argument in arguments if argument.alias_info and argument.alias_info.is_write]
    return list_leaves([values[name] for name in names])


class EmulatedGpu(TorchDispatchMode):
    """Runs the operators on the tensors of `device` with the CPU's kernels."""

    def __init__(self):
        super().__init__()
        self.device = torch.device(_DEVICE_TYPE, 0)
        self.sync_debug_mode = 0
        self._capturing_graph = None
        self._host_accesses = []

    @contextlib.contextmanager
    def record_host_accesses(self):
        """Yield a list that collects each transfer and host read, with the function of Skillwire that caused it."""
        with mock.patch.object(self, "_host_accesses", []):
            yield self._host_accesses

    @contextlib.contextmanager
    def capture(self, graph, **_):
        """Record the operators of this context in `graph`. As on a GPU, they have no effect until it is replayed."""
        try:
            with mock.patch.object(self, "_capturing_graph", graph), torch.random.fork_rng(devices=[]):
                yield
        finally:
            for tensor, snapshot in reversed(graph.snapshots):
                tensor.copy_(snapshot)

    def __torch_dispatch__(self, operator, subclasses, args=(), kwargs=None):
        kwargs = kwargs or {}
        if tracer := torch._C._get_dispatch_mode(_MODE_KEYS.PROXY):  # It must see the device, so it goes first.
            with _suspend_mode(tracer), self:
                return tracer.__torch_dispatch__(operator, subclasses, args, kwargs)
        tensors = [leaf for leaf in list_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        reads_device = any(not tensor.is_cpu and not tensor.is_meta for tensor in tensors)
        device = kwargs.get("device") or (self.device if reads_device else _CPU)
        is_emulated = reads_device or device.type == _DEVICE_TYPE
        changes_layout = operator.is_view or torch.Tag.inplace_view in operator.tags
        if not is_emulated or changes_layout or subclasses or torch._C._get_dispatch_mode(_MODE_KEYS.FAKE):
            return operator(*args, **kwargs)
        self._inspect_operator(operator, args, kwargs, [tensor for tensor in tensors if tensor.is_cpu], device)
        return self._run_operator(operator, args, kwargs, device)

    def _inspect_operator(self, operator, args, kwargs, host_tensors, device):
        """Record a host access, or raise an error, where CUDA's implementation of `operator` would."""
        packet = operator.overloadpacket
        writes_host = any(tensor.is_cpu for tensor in _list_written_tensors(operator, args, kwargs))
        is_mixed = writes_host or any(tensor.ndim or packet in _SCALAR_REJECTING_OPERATORS for tensor in host_tensors)
        if packet in _COPY_OPERATORS:
            is_blocking = not (kwargs.get("non_blocking") or args[2:] == (True,))
            if writes_host or device == _CPU:
                self._record_access("download", is_blocking)
            elif host_tensors:
                self._record_access("upload", is_blocking)
        elif packet in _INDEX_OPERATORS and not args[0].is_cpu:
            has_mask = any(index is not None and index.dtype is torch.bool for index in args[1])
            is_masked_fill = has_mask and packet is not _aten.index and args[2].is_cpu and not args[2].ndim
            if (has_mask or host_tensors) and not is_masked_fill:
                self._record_access("indexing by a mask" if has_mask else "upload")
        elif is_mixed and "device" not in kwargs:
            raise RuntimeError(f"Expected all tensors to be on the same device in {operator}")
        elif packet in _STATUS_READING_OPERATORS or not _HOST_READING_TAGS.isdisjoint(operator.tags):
            self._record_access(packet.__name__)
        elif operator is _aten.normal.Tensor_Tensor:
            self._record_access("validating a standard deviation")

    def _record_access(self, description, is_synchronizing=True):
        if self._capturing_graph or (is_synchronizing and self.sync_debug_mode == "error"):
            raise RuntimeError("called a synchronizing CUDA operation")
        functions = (frame.f_code for frame, _ in traceback.walk_stack(None))
        names = (code.co_qualname for code in functions if _is_caller(code.co_filename))
        self._host_accesses.append(f"{description} in {next(names, None)}")

    def _run_operator(self, operator, args, kwargs, device):
        host_args = _to_host(args)
        host_kwargs = {name: _to_host(value) for name, value in kwargs.items()}
        written_tensors = _list_written_tensors(operator, args, kwargs)
        if graph := self._capturing_graph:
            graph.snapshots += [(tensor, tensor.clone()) for tensor in _to_host(written_tensors)]
        result = operator(*host_args, **host_kwargs)
        if graph:
            graph.operations.append((operator, host_args, host_kwargs, None if written_tensors else result))
        if written_tensors and isinstance(result, Tensor):
            return written_tensors[0]
        return result if device == _CPU else _to_device(result)


class _EmulatedGraph:
    def __init__(self):
        self.operations = []
        self.snapshots = []

    def replay(self):
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            for operator, args, kwargs, outputs in self.operations:
                results = operator(*args, **kwargs)
                for output, result in zip(list_leaves(outputs), list_leaves(results), strict=False):
                    if output is not None:
                        output.copy_(result)


def _is_caller(filename):
    return filename.startswith(_SOURCE_DIRECTORIES) and not filename.endswith("device_context.py")


@contextlib.contextmanager
def _suspend_mode(mode):
    torch._C._unset_dispatch_mode(mode._mode_key)
    try:
        yield
    finally:
        torch._C._set_dispatch_mode(mode)


class _GeneratorType(type):
    """Stands for `torch.Generator`, and creates the generators of all devices on the CPU."""

    original = torch.Generator

    def __call__(cls, device="cpu"):
        return cls.original()

    def __instancecheck__(cls, instance):
        return isinstance(instance, cls.original)


def _compute_gru_cell(inputs, hidden, input_weight, hidden_weight, input_bias=None, hidden_bias=None):
    input_gates = functional.linear(inputs, input_weight, input_bias).chunk(3, -1)
    hidden_gates = functional.linear(hidden, hidden_weight, hidden_bias).chunk(3, -1)
    reset_gate, update_gate = ((input_gates[index] + hidden_gates[index]).sigmoid() for index in range(2))
    return torch.lerp((input_gates[2] + reset_gate * hidden_gates[2]).tanh(), hidden, update_gate)


@functools.cache
def _register_device_type():
    """Register the device type for the rest of the process. It would replace a real GPU as autograd's accelerator."""
    assert not torch.cuda.is_available()
    module = types.ModuleType(_DEVICE_TYPE)
    module.is_available = module.is_initialized = module._is_in_bad_fork = lambda: False
    module.device_count = module.current_device = lambda: 0
    module.manual_seed_all = lambda _: None
    module.get_amp_supported_dtype = lambda: [torch.bfloat16]
    _setup_privateuseone_for_python_backend(_DEVICE_TYPE, module)
    library = torch.library.Library("aten", "IMPL")
    for view in (_aten.as_strided, _aten.view, _aten._reshape_alias, _aten.unfold):
        library.impl(view.default, functools.partial(view.default.redispatch, _CPU_KEYS), "PrivateUse1")
    library.impl("_has_compatible_shallow_copy_type", lambda *_: True, "AutogradPrivateUse1")
    library.impl("gru_cell", _compute_gru_cell, "AutogradPrivateUse1")  # The fused operator has no CPU kernel.
    return library


@contextlib.contextmanager
def emulate_gpu():
    """Yield an `EmulatedGpu`, which `run.device: cuda` selects until exit. It has no Triton, and no own generator."""
    _register_device_type()
    gpu = EmulatedGpu()
    cuda_functions = {
        "device": lambda _: contextlib.nullcontext(),
        "Stream": mock.Mock,
        "current_stream": mock.Mock,
        "stream": lambda _: contextlib.nullcontext(),
        "CUDAGraph": _EmulatedGraph,
        "graph": gpu.capture,
        "get_sync_debug_mode": lambda: gpu.sync_debug_mode,
        "set_sync_debug_mode": lambda mode: setattr(gpu, "sync_debug_mode", mode),
    }
    torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor` would otherwise upload without dispatching.
    try:
        with (
            mock.patch.multiple(torch.cuda, **cuda_functions),
            mock.patch("torch.Generator", _GeneratorType("Generator", (), {})),
            mock.patch("graphs.validation.device_check._find_unavailability_cause", return_value=None),
            mock.patch("graphs.validation.device_check._initialize_gpu", return_value=gpu.device),
            mock.patch("graphs.backends.selection.can_fuse", return_value=False),
            mock.patch("components.memory_limits.get_device_memory", return_value=2**35),
            # Creating a fake copy of each traced value would take most of a test's time.
            mock.patch("torch.fx.experimental.proxy_tensor.extract_val", lambda value, **_: value),
            torch.autograd.set_multithreading_enabled(False),
            gpu,
        ):
            yield gpu
    finally:
        torch._C._set_only_lift_cpu_tensors(False)
