"""The torch modules inside a graph's components, and the parameters that decide whether each one is being trained."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import networkx as nx
from torch import Tensor, jit, nn

from components.introspection import get_attributes, is_component
from components.protocols import is_built_in
from components.serialization.object_graph import get_children, iterate_values


class ModuleTree:
    """The objects that `components` contain, at every depth."""

    def __init__(self, components: Mapping[str, object]) -> None:
        values = {".".join(path): value for path, value in iterate_values(components, _get_members)}
        self._values_by_id = {id(value): value for value in values.values()}
        self.modules = {path: value for path, value in values.items() if isinstance(value, nn.Module)}
        """The modules by path, outermost first."""
        self.mode_dependent_modules = {
            path: module for path, module in self.modules.items() if _is_mode_dependent(module)
        }
        """The modules that may compute something else in train mode than in eval mode, by path."""

    def set_train_mode(self, is_training: bool) -> None:
        """Call `train(is_training)` on every module. The outermost are last, so that an override of `train` decides."""
        for module in reversed(self.modules.values()):
            module.train(is_training)

    def list_contents(self, container: object) -> list[Any]:
        """Return `container` and the objects inside it, or nothing if it is not in the tree."""
        if id(container) not in self._values_by_id:
            return []
        return [self._values_by_id[key] for key in nx.dfs_preorder_nodes(self._containment, id(container))]

    def list_modules(self, container: object) -> list[nn.Module]:
        """Return the modules among the contents of `container`."""
        return [value for value in self.list_contents(container) if isinstance(value, nn.Module)]

    def collect_parameter_ids(self, container: object) -> set[int]:
        """Return the `id` of each parameter inside `container`, trainable or not."""
        return {id(value) for value in self.list_contents(container) if _is_parameter(value)}

    def find_parameter_owners(self, module: nn.Module) -> list[Any]:
        """Return `module` if it contains parameters, and otherwise the innermost objects around it that do."""
        owners = []
        pending_ids = [id(module)]
        for key in pending_ids:
            value = self._values_by_id[key]
            if self.collect_parameter_ids(value):
                owners.append(value)
            else:
                pending_ids += [parent for parent in self._containment.predecessors(key) if parent not in pending_ids]
        return owners

    def may_call_train(self, component: object) -> bool:
        """Return whether a user-defined class inside `component` refers to a method `train`, as that of a module."""
        if not self.mode_dependent_modules:
            return False
        classes = {type(value) for value in self.list_contents(component) if not is_built_in(value)}
        return any(_refers_to_name(cls, "train") for cls in classes)

    @functools.cached_property
    def _containment(self) -> nx.DiGraph:
        """A graph with an edge from the `id` of each object to that of each of its members."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self._values_by_id)
        for key, value in self._values_by_id.items():
            graph.add_edges_from((key, id(member)) for member in _get_members(value).values() if id(member) in graph)
        return graph


def _get_members(value: Any) -> dict[str, Any]:
    return get_attributes(value) if is_component(value) else get_children(value)


def _is_parameter(value: object) -> bool:
    return isinstance(value, nn.Parameter) or (isinstance(value, Tensor) and value.requires_grad)


def _is_mode_dependent(module: nn.Module) -> bool:
    """Return whether `module` may read its `training` flag. User code and hooks, as of spectral norm, always may."""
    if not is_built_in(module) or isinstance(module, jit.ScriptModule) or module._forward_pre_hooks:
        return True
    return type(module).__module__.startswith("torch.") and _refers_to_name(type(module), "training")


def _refers_to_name(cls: type, name: str) -> bool:
    """Return whether a method of `cls`, other than those of `nn.Module`, uses an attribute or a global `name`."""
    bases = [base for base in cls.__mro__ if base not in (nn.Module, object)]
    members = [member for base in bases for member in vars(base).values()]
    functions = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    return any(name in function.__code__.co_names for function in functions if inspect.isfunction(function))
