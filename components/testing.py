"""Generic checks of one component, given only the spaces of its inputs. They fail as pytest's assertions do."""

import contextlib
import copy
import inspect
import json
from collections.abc import Callable, Collection
from typing import Any, Protocol, runtime_checkable

import attrs
import torch
from gymnasium import Space
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from components.base import get_signature
from components.introspection import collect_named_tensors, find_uncopyable, is_component
from components.protocols import is_traceable
from components.serialization import InitialState, SerializedState, Snapshot, StateError, restore_components
from components.serialization.change_detection import ChangeDetector, ObjectWatch
from components.serialization.object_graph import get_options
from components.serialization.reachability import find_reachable
from components.serialization.state import UNSAVED_HINT
from components.serialization.type_checks import is_user_function
from components.spaces import sample, zeros
from components.trees import Tree, list_leaves, map_tree

__tracebackhide__ = True  # pytest then shows the caller's line.

CHECKS = ("shapes", "gradients", "saving", "compiling")
_MIN_MAIN_BATCH_SIZE = 11
_COMPILED_CALL_COUNT = 3
_LIFECYCLE_METHODS = ("close", "state_dict", "load_state_dict", "on_load", "on_break")

Arguments = tuple[list[Tree], dict[str, Tree]]


@attrs.frozen
class BatchAxis:
    """A `space` whose batches have their batch axis at index `axis`, and not first.

    For example, `BatchAxis(Box(-1, 1, (2,)), 1)` stands for tensors of shape `[2, batch]`.
    """

    space: Space
    axis: int

    def create_batch(self, create: Callable[[Space, int], Tree], batch_size: int) -> Tree:
        """Return `create(space, batch_size)`, with the first axis of each tensor moved to `axis`."""
        return map_tree(lambda tensor: tensor.movedim(0, self.axis).contiguous(), create(self.space, batch_size))


@runtime_checkable
class DeclaresMinBatchSize(Protocol):
    """A component, such as a contrastive loss, that is not defined for small batches."""

    min_batch_size: int


def check_component(
    component: Any,
    *inputs: Any,
    method: str = "forward",
    output: Space | BatchAxis | None = None,
    skip: Collection[str] = (),
    native: bool = True,
    **keywords: Any,
) -> None:
    """Call copies of `component` in several ways, and raise `AssertionError` at the first check that fails.

    Each of `inputs` and `keywords` that is a space or a `BatchAxis` is replaced by a batch of its samples, and any
    other is passed as it is. No batch is smaller than the component's `min_batch_size`, if it has one. Injected
    parameters such as `step` and `slots` are filled in. `output` is the space of the result, by default the
    component's `output_space`. `skip` names checks to leave out. Without `native`, the traced graph is interpreted
    and not compiled, which is faster. For a plain torch module, pass a function that constructs it.
    """
    if unknown_checks := set(skip) - set(CHECKS):
        raise ValueError(f"there is no check '{unknown_checks.pop()}'; choose from {', '.join(CHECKS)}")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        checker = _ComponentChecker(component, method, inputs, keywords, output, native)
        checks = (checker.check_shapes, checker.check_gradients, checker.check_saving, checker.check_compiling)
        for name, check in zip(CHECKS, checks, strict=True):
            if name not in skip:
                check()


def _create_batch(create: Callable[[Space, int], Tree], space: Space | BatchAxis, batch_size: int) -> Tree:
    return space.create_batch(create, batch_size) if isinstance(space, BatchAxis) else create(space, batch_size)


def _list_tensors(tree: Tree) -> list[Tensor]:
    return [leaf for leaf in list_leaves(tree) if isinstance(leaf, Tensor)]


def _list_shapes(tree: Tree) -> list[list[int]]:
    return [list(tensor.shape) for tensor in _list_tensors(tree)]


class _ComponentChecker:
    def __init__(
        self,
        component_or_factory: Any,
        method: str,
        inputs: tuple[Any, ...],
        keywords: dict[str, Any],
        output_space: Space | BatchAxis | None,
        is_native: bool,
    ) -> None:
        self._factory = None if is_component(component_or_factory) else component_or_factory
        self._original = self._factory() if self._factory else component_or_factory
        self._method = "__call__" if method == "forward" and not hasattr(self._original, method) else method
        self._inputs = inputs
        self._keywords = keywords
        self._is_native = is_native
        self._min_batch_size = self._original.min_batch_size if isinstance(self._original, DeclaresMinBatchSize) else 1
        self._batch_size = max(_MIN_MAIN_BATCH_SIZE, self._min_batch_size + 1)
        self._has_explicit_output = output_space is not None
        self._output_space = output_space
        if output_space is None and method == "forward":
            self._output_space = getattr(self._original, "output_space", None)

    def check_shapes(self) -> None:
        """Results are finite and follow the batch size, and inputs are not modified."""
        if not any(isinstance(leaf, Space | BatchAxis) for leaf in list_leaves([self._inputs, self._keywords])):
            self._get_result_shapes(self._batch_size)
            return
        shapes_by_batch_size = []
        for batch_size in (self._batch_size, self._batch_size + 2, self._min_batch_size):
            shapes = self._get_result_shapes(batch_size)
            shapes_by_batch_size.append(shapes)
            if self._output_space is None:
                continue
            expected = _list_shapes(_create_batch(zeros, self._output_space, batch_size))
            compared = shapes if self._has_explicit_output else shapes[: len(expected)]
            if compared != expected:
                message = f"for a batch of {batch_size} it returns {shapes}, but its space requires {expected}"
                raise self._make_failure("shapes", message)
        for shape, larger_shape, smallest_shape in zip(*shapes_by_batch_size, strict=True):
            if not len(shape) == len(larger_shape) == len(smallest_shape):
                message = (
                    f"it returns {shape} for a batch of {self._batch_size}, "
                    f"but {smallest_shape} for a batch of {self._min_batch_size}"
                )
                raise self._make_failure("shapes", message)
            if sum(size != larger_size for size, larger_size in zip(shape, larger_shape, strict=True)) > 1:
                raise self._make_failure("shapes", f"{shape} has two batch axes; something was broadcast by mistake")

    def check_gradients(self) -> None:
        """Each parameter that the component creates gets a finite gradient from its results."""
        component = self._copy_component()
        option_ids = {id(tensor) for tensor in collect_named_tensors(get_options(component)).values()}
        parameters = {
            name: tensor
            for name, tensor in collect_named_tensors({"self": component}).items()
            if tensor.requires_grad and id(tensor) not in option_ids
        }
        args, keywords = self._make_arguments()
        sources = dict(parameters)
        for index, tensor in enumerate(_list_tensors(args)):
            if tensor.is_floating_point():
                sources[f"input {index}"] = tensor.requires_grad_()
        with torch.enable_grad():
            results = _list_tensors(getattr(component, self._method)(*args, **keywords))
            float_results = [result for result in results if result.is_floating_point()]
            total = sum((result * torch.rand_like(result)).sum() for result in float_results)
        gradients: Any = [None] * len(sources)
        if isinstance(total, Tensor) and total.requires_grad and sources:
            gradients = torch.autograd.grad(total, list(sources.values()), allow_unused=True)
        for name, gradient in zip(sources, gradients, strict=True):
            if gradient is None and name in parameters and float_results:
                raise self._make_failure("gradients", f"no gradient reaches {name}; is it detached, or never used?")
            if gradient is not None and not gradient.isfinite().all():
                raise self._make_failure("gradients", f"the gradient of {name} holds NaN or infinity")

    def check_saving(self) -> None:
        """A new instance that is restored from a used one computes the same results."""
        used = self._copy_component()
        restored = self._construct_component()
        initial_state = InitialState({"self": used})
        initial_state.exclude_random_values(InitialState({"self": restored}))
        self._call_component(used, self._make_arguments())
        weights = {name: tensor.detach().clone() for name, tensor in collect_named_tensors({"self": used}).items()}
        try:
            state = initial_state.serialize_changes(["self"])
            stored = SerializedState(**json.loads(json.dumps(state.to_json())), chunks=copy.deepcopy(state.chunks))
            restore_components({"self": restored}, weights, [stored])
        except StateError as error:
            raise self._make_failure("saving", f"{error}. {UNSAVED_HINT}") from None
        arguments = self._make_arguments(call_index=1)

        def list_results(component: Any) -> list[Any]:
            leaves = list_leaves(self._call_component(component, arguments))
            return [leaf for leaf in leaves if isinstance(leaf, Tensor | int | float)]

        message = "a restored copy computes other results. Globals, class attributes and `unsaved` ones are not saved"
        self._assert_close("saving", list_results(restored), list_results(used), message)

    def check_compiling(self) -> None:
        """Over several calls, compiled code returns the same results and leaves the same state as eager code."""
        if not is_traceable(self._original) or not is_traceable(getattr(self._original, self._method)):
            return
        eager_component = self._copy_component()
        compiled_component = self._copy_component()
        hint = "Use only torch, with no Python state, or mark it with `traceable = False`"
        try:
            compiled_function = self._compile_method(compiled_component)
        except Exception as error:
            raise self._make_failure("compiling", f"it cannot be traced. {hint}\n{error}") from None
        for call_index in range(_COMPILED_CALL_COUNT):
            arguments = self._make_arguments(call_index=call_index)
            eager_results = _list_tensors(self._call_component(eager_component, arguments, seed=call_index))
            with torch.no_grad():
                torch.manual_seed(call_index)
                compiled_results = compiled_function(*_list_tensors(arguments))
            actual = [compiled_results, collect_named_tensors({"self": compiled_component})]
            expected = [[result.detach() for result in eager_results], collect_named_tensors({"self": eager_component})]
            self._assert_close("compiling", actual, expected, f"call {call_index + 1} differs. {hint}")
        if change := self._find_python_state_change():
            raise self._make_failure("compiling", f"{change}, so its steps would run eagerly. {hint}")

    def _find_python_state_change(self) -> str | None:
        """Call each public method that a user defined, and describe the first change to Python state."""
        component = self._copy_component()
        detector = ChangeDetector(map(ObjectWatch, find_reachable([component]).values()))
        methods = inspect.getmembers_static(type(component), is_user_function)
        other_names = [name for name, _ in methods if not name.startswith("_") and name not in _LIFECYCLE_METHODS]
        for name in dict.fromkeys([self._method, *other_names]):
            method = getattr(component, name)
            for step in (0, 10**3, 10**9):
                args, keywords = self._make_arguments()
                injected = self._make_injected_arguments(method, self._batch_size, step)
                # The inputs of another method are unknown. It may take none, or the same ones.
                with contextlib.suppress(Exception):
                    method(**injected)
                with contextlib.suppress(Exception):
                    method(*args, **keywords | injected)
            if changes := detector.find_changes():
                return f"`{name}` changes {next(iter(changes.values()))}"
        return None

    def _get_result_shapes(self, batch_size: int) -> list[list[int]]:
        arguments = self._make_arguments(batch_size)
        original_inputs = [tensor.clone() for tensor in _list_tensors(arguments)]
        args, keywords = arguments
        results = _list_tensors(getattr(self._copy_component(), self._method)(*args, **keywords))
        message = "it modifies its inputs in place, and other steps read them"
        self._assert_close("shapes", _list_tensors(arguments), original_inputs, message)
        if not all(result.isfinite().all() for result in results):
            raise self._make_failure("shapes", "a result holds NaN or infinity")
        return _list_shapes(results)

    def _compile_method(self, component: Any) -> Callable[..., list[Tensor]]:
        arguments = self._make_arguments()
        snapshot = Snapshot({"self": component})

        def call_method(*tensors: Tensor) -> list[Tensor]:
            remaining = iter(tensors)
            args, keywords = map_tree(lambda leaf: next(remaining) if isinstance(leaf, Tensor) else leaf, arguments)
            return [result.detach() for result in _list_tensors(getattr(component, self._method)(*args, **keywords))]

        traced = make_fx(call_method)(*_list_tensors(arguments))
        snapshot.restore()
        return torch.compile(traced, options={"fallback_random": True}) if self._is_native else traced

    def _copy_component(self) -> Any:
        return copy.deepcopy(self._original, find_uncopyable({"self": self._original}))

    def _construct_component(self) -> Any:
        if self._factory:
            return self._factory()
        component = self._copy_component()
        return attrs.evolve(component) if attrs.has(type(component)) else component

    def _make_arguments(self, batch_size: int | None = None, call_index: int = 0) -> Arguments:
        batch_size = batch_size or self._batch_size

        def make_value(value: Any) -> Tree:
            if isinstance(value, Space | BatchAxis):
                return _create_batch(sample, value, batch_size)
            if not isinstance(value, Tensor):
                return value
            return value.detach() * (1 - call_index / 100) if value.is_floating_point() else value.clone()

        method = getattr(self._original, self._method)
        keywords = self._make_injected_arguments(method, batch_size, step=100 * call_index) | self._keywords
        return [map_tree(make_value, value) for value in self._inputs], map_tree(make_value, keywords)

    @staticmethod
    def _make_injected_arguments(method: Callable[..., Any], batch_size: int, step: int) -> dict[str, Tree]:
        injected = {
            "step": torch.tensor(step),
            "slots": batch_size,
            "first": torch.zeros(batch_size, dtype=torch.bool),
            "training": True,
            "explore": True,
        }
        parameters = get_signature(method).parameters.values()
        keyword_names = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        return {name: value for name, value in injected.items() if name in keyword_names}

    def _call_component(self, component: Any, arguments: Arguments, seed: int = 0) -> Tree:
        args, keywords = copy.deepcopy(arguments)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return getattr(component, self._method)(*args, **keywords)

    def _assert_close(self, check: str, actual: Any, expected: Any, message: str) -> None:
        try:
            torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
        except AssertionError as error:
            raise self._make_failure(check, f"{message}\n{error}") from None

    def _make_failure(self, check: str, message: str) -> AssertionError:
        return AssertionError(f"{type(self._original).__name__}.{self._method} failed the check '{check}': {message}")
