"""The namespace of a spec or a sub-graph. Each param, space and component is built once, at its first reference."""

import contextlib
from collections.abc import Mapping
from typing import Any

import attrs
import torch
from gymnasium import Space
from torch import nn

from components import BUILT_IN
from components.envs.adapters.position_hint import get_position_hint
from components.introspection import is_component
from components.protocols import ComponentTraits, Stageable
from components.spaces import SPACE_TYPES, UnboundedSpaceError, get_scalar_space
from graphs.assembly.env_metadata import EnvMetadata
from graphs.assembly.flow_callable import make_flow_callable
from graphs.errors import SpecError, suggest_name
from graphs.ir.protocols import BoundFlow
from graphs.runtime.device_context import use_device
from graphs.spec.nodes import Node
from graphs.spec.params import unescape
from graphs.spec.step_parser import Flow, parse_flow
from graphs.spec.subgraphs import ENTRY_KEYS
from graphs.spec.type_validation import construct

_RESERVED_NAMES = ("env", "phases", "parent", "log", "histogram")
_MAX_REFERENCE_DEPTH = 60


class BuildContext:
    """The registries that all scopes of one graph use.

    `envs` is the metadata of each phase's env, with that of the spec's own under "". `user_classes` is by name.
    `device` is the default device while a memory or a sampler is constructed.
    """

    def __init__(self, envs: Mapping[str, EnvMetadata], user_classes: Mapping[str, type], device: torch.device) -> None:
        self.envs = envs
        self.device = device
        self.user_classes = user_classes
        user_types = {name: cls for name, cls in user_classes.items() if attrs.has(cls) or issubclass(cls, nn.Module)}
        self.constructors: dict[str, Any] = {**BUILT_IN, **user_types, **SPACE_TYPES}
        """The constructor for each value of `type`."""
        self.components: dict[str, Any] = {}
        """The components by path, in construction order: each follows those that it refers to."""
        self.entries: dict[str, Node] = {}
        """The spec node of each component and sub-graph, by path."""
        self.spaces: dict[str, Space] = {}
        self.referenced_paths: set[str] = set()
        """The paths of the definitions that a reference or a step has resolved."""
        self.resolution_stack: list[str] = []
        """The paths of the definitions that are being built, outermost first."""
        # Each value includes the component, to keep it alive so that its id is not reused.
        self._traits_by_id: dict[int, tuple[object, ComponentTraits]] = {}

    def get_traits(self, component: object) -> ComponentTraits:
        """Return the protocols that `component` implements, resolving them on the first request."""
        if id(component) not in self._traits_by_id:
            self._traits_by_id[id(component)] = (component, ComponentTraits.from_component(component))
        return self._traits_by_id[id(component)][1]


class Scope:
    """The definitions in `spec`, whose paths start with `prefix`. Implements `graphs.ir.protocols.Namespace`."""

    def __init__(self, context: BuildContext, spec: Node, prefix: str = "", parent: Scope | None = None) -> None:
        self.spec = spec
        self.prefix = prefix
        self._context = context
        self._parent = parent
        self._built_values: dict[str, tuple[Node, Any]] = {}

        self._definitions: dict[str, tuple[str, Node]] = {}
        """The section and node of each param, space and component."""
        for section in ("params", "spaces", "components"):
            for name, node in spec.get_section(section).items():
                self._validate_new_name(name, node)
                self._definitions[name] = (section, node)

        self.flows: dict[str, Flow] = {}
        for header, node in spec.get_section("flows").items():
            flow = parse_flow(header, node)
            if flow.name in self.flows:
                raise node.make_error(f"the flow '{flow.name}' is defined twice; keep one")
            self._validate_new_name(flow.name, node)
            self.flows[flow.name] = flow

        self._children: dict[str, Scope] = {}
        for name, node in spec.get_section("components").items():
            if node.get("use").value is not None:
                self._children[name] = Scope(context, node.get("use"), f"{prefix}{name}.", self)
                context.entries[prefix + name] = node

    def list_nested_scopes(self) -> list[Scope]:
        """Return this scope and the scopes of its sub-graphs at every depth, in pre-order."""
        scopes = [self]
        for child in self._children.values():
            scopes += child.list_nested_scopes()
        return scopes

    def build_all(self) -> None:
        """Build every definition of this scope and its sub-graphs, including those that nothing refers to."""
        for scope in self.list_nested_scopes():
            for name, (_, node) in scope._definitions.items():
                scope._get_or_build(name, node)

    def find_section(self, name: str) -> str | None:
        """Return the section that defines the param, space or component `name`. A sub-graph has none."""
        if name not in self._definitions or name in self._children:
            return None
        return self._definitions[name][0]

    def get_traits(self, component: object) -> ComponentTraits:
        """Return the protocols that `component` implements."""
        return self._context.get_traits(component)

    def resolve(self, path: str, node: Node) -> tuple[Node, Any]:
        """Return the node that defines `$path`, and its value. `node` is the location of the reference.

        A flow resolves to a `BoundFlow`, and a sub-graph to its `Scope`.
        """
        name, _, remaining_path = path.partition(".")
        if name == "parent" and self._parent and remaining_path:
            return self._parent.resolve(remaining_path, node)
        if name in self.flows and not remaining_path:
            return node, BoundFlow(self, self.flows[name])

        source, value = self._resolve_name(name, node)
        resolved_path = name
        while remaining_path:
            if isinstance(value, Scope):
                return value.resolve(remaining_path, node)
            attribute, _, remaining_path = remaining_path.partition(".")
            value = _get_attribute(value, resolved_path, attribute, node)
            source = node
            resolved_path += f".{attribute}"
        return source, value

    def evaluate(self, node: Node, path: str | None = None) -> tuple[Node, Any]:
        """Return the node that defines the value of `node`, and that value, with references and types evaluated.

        If `node` defines a component, it is registered under `path`, unless that is None.
        """
        if node.reference is not None:
            source, value = self.resolve(node.reference, node)
            if isinstance(value, BoundFlow):
                value = make_flow_callable(value)
            return source, value
        if isinstance(node.value, list):
            return node, [self.evaluate(item)[1] for item in node.value]
        if not isinstance(node.value, dict):
            return node, unescape(node.value)
        if "type" in node.value:
            return node, self._construct_object(node, path)
        return node, {key: self.evaluate(item)[1] for key, item in node.value.items()}

    def evaluate_space(self, node: Node) -> Space:
        """Return the space that `node` defines or refers to. Raise `SpecError` if its value is not a space."""
        value = get_scalar_space(node.value) if isinstance(node.value, str) else None
        if value is None:
            _, value = self.evaluate(node)
        if not isinstance(value, Space):
            forms = f"bool, int, float, a $reference, or a mapping whose 'type' is one of {', '.join(SPACE_TYPES)}"
            raise node.make_error(f"a space is {forms}; not {node.to_plain()!r}")
        return value

    def _validate_new_name(self, name: str, node: Node) -> None:
        if not name.isidentifier() or name in _RESERVED_NAMES:
            raise node.make_error(
                f"'{name}' cannot be a name; use letters, digits and _, and none of {', '.join(_RESERVED_NAMES)}"
            )
        if name in self._definitions:
            section, existing_node = self._definitions[name]
            raise node.make_error(f"'{name}' is already in '{section}' (at {existing_node.location}); rename one")

    def _resolve_name(self, name: str, node: Node) -> tuple[Node, Any]:
        """Resolve the first segment of a reference, and record the reference."""
        context = self._context
        if name == "env":
            return node, context.envs[""]
        if name == "phases":
            return node, {phase: env for phase, env in context.envs.items() if phase}
        if name not in self._definitions:
            subject = f"'{self.prefix.removesuffix('.')}' has" if self.prefix else "there is"
            hint = suggest_name(name, [*self._definitions, *self.flows])
            raise node.make_error(f"{subject} no param, space, component or flow '{name}'; {hint}")
        context.referenced_paths.add(self.prefix + name)
        return self._get_or_build(name, node)

    def _get_or_build(self, name: str, reference_node: Node) -> tuple[Node, Any]:
        """Return the node at which to report errors about the value of `name`, and that value."""
        if name in self._children:
            return reference_node, self._children[name]
        section, node = self._definitions[name]
        if name not in self._built_values:
            path = self.prefix + name
            self._validate_buildable(path, node, reference_node)
            self._context.resolution_stack.append(path)
            try:
                self._built_values[name] = self._build_definition(section, path, node)
            finally:
                self._context.resolution_stack.pop()
        source, value = self._built_values[name]
        # A bad param is an error where it is set, but an unsuitable space or component is one where it is used.
        if section == "params":
            return source, value
        return reference_node, value

    def _validate_buildable(self, path: str, node: Node, reference_node: Node) -> None:
        stack = self._context.resolution_stack
        if path in stack:
            cycle = " -> ".join([*stack[stack.index(path) :], path])
            raise reference_node.make_error(f"these refer to each other in a cycle: {cycle}; remove one reference")
        if len(stack) > _MAX_REFERENCE_DEPTH:
            raise reference_node.make_error(f"references may lead through at most {_MAX_REFERENCE_DEPTH} names")
        if node.value == "required":
            entry = self._context.entries.get(self.prefix.removesuffix("."), node)
            raise entry.make_error(f"'{path}' is required (at {node.location}); give it a value")

    def _build_definition(self, section: str, path: str, node: Node) -> tuple[Node, Any]:
        if section == "params":
            return self.evaluate(node, path)
        if section == "spaces":
            space = self.evaluate_space(node)
            self._context.spaces[path] = space
            return node, space
        return self._build_component(path, node)

    def _build_component(self, path: str, node: Node) -> tuple[Node, Any]:
        if node.reference is None:
            if node.get("type").value is None:
                name = path.removeprefix(self.prefix)
                hint = suggest_name(name, self._definitions.keys() - {name})
                raise node.make_error(
                    f"'{path}' needs a 'type' or a 'use', or to be a $reference. To change another: {hint}"
                )
            self._context.entries[path] = node
            node = node.replace({key: item for key, item in node.value.items() if key not in ENTRY_KEYS})
        source, value = self.evaluate(node, path)
        if not isinstance(value, Scope) and not is_component(value):
            raise node.make_error(f"'{path}' must be a component, not {value!r}")
        return source, value

    def _construct_object(self, node: Node, path: str | None) -> Any:
        """Construct the component or space that the mapping `node` defines with `type`."""
        type_name = self._evaluate_type_name(node.get("type"))
        is_space = type_name in SPACE_TYPES
        options: dict[str, tuple[Node, Any]] = {}
        for key, option_node in node.value.items():
            if is_space and key == "spaces":
                options[key] = (option_node, self._evaluate_subspaces(option_node))
            elif key != "type":
                options[key] = self.evaluate(option_node)

        label = f"{path} ({type_name})" if path else type_name
        constructor = self._context.constructors[type_name]
        is_stageable = isinstance(constructor, type) and issubclass(constructor, Stageable)
        try:
            with use_device(self._context.device) if is_stageable else contextlib.nullcontext():
                instance = construct(constructor, node, options, label)
        except SpecError as error:
            if isinstance(error.__cause__, UnboundedSpaceError):
                hint = self._suggest_bounds(error.__cause__.space)
                raise SpecError(f"{error.message}. {hint}", error.where) from None
            raise
        if path and not is_space:
            self._context.components[path] = instance
        return instance

    def _evaluate_type_name(self, node: Node) -> str:
        source, type_name = self.evaluate(node)
        if isinstance(type_name, str):
            if type_name in self._context.constructors:
                return type_name
            if type_name in self._context.user_classes:
                raise source.make_error(
                    f"'{type_name}' is not an attrs class or a torch module; decorate it with @components.component"
                )
        hint = suggest_name(type_name, self._context.constructors)
        raise source.make_error(f"there is no type '{type_name}' (name your own files under 'imports'); {hint}")

    def _evaluate_subspaces(self, node: Node) -> Any:
        """Evaluate the `spaces` option of a Dict or a Tuple, whose items may be `bool`, `int` or `float`."""
        if isinstance(node.value, dict):
            return {key: self.evaluate_space(item) for key, item in node.value.items()}
        if isinstance(node.value, list):
            return [self.evaluate_space(item) for item in node.value]
        return self.evaluate(node)[1]

    def _suggest_bounds(self, unbounded_space: Space) -> str:
        """Return a hint on how to replace `unbounded_space` with a space that has finite bounds."""
        box = f"{{type: Box, low: -1, high: 1, shape: {list(unbounded_space.shape or ())}}}"
        # A space is registered first under its outermost name, which is the one to override.
        path = next((path for path, space in self._context.spaces.items() if space is unbounded_space), None)
        if path is None:
            return f"Write a space with a range under 'spaces', such as {box}, and use that"
        key = f"components.{path}" if "." in path else f"spaces.{path}"
        return f"Set '{key}' to a space with a range, as in --set '{key}={box}'"


def _get_attribute(value: Any, path: str, name: str, node: Node) -> Any:
    """Return the key or public attribute `name` of `value`, which the reference at `node` reached through `path`."""
    if isinstance(value, Mapping):
        value = {str(key): item for key, item in value.items()}  # `$costs.0` names the integer key 0.
        available_names = list(value)
    elif isinstance(value, Space) or is_component(value):
        available_names = [attribute for attribute in dir(value) if not attribute.startswith("_")]
    else:
        available_names = []

    if name not in available_names:
        inherited_names = dir(nn.Module()) if isinstance(value, nn.Module) else []
        suggestions = [attribute for attribute in available_names if attribute not in inherited_names]
        raise node.make_error(f"'{path}' has no '{name}'; {suggest_name(name, suggestions)}")
    if isinstance(value, EnvMetadata) and name == "position" and not value.position:
        raise node.make_error(f"the observation of {value.id} does not show x and y. {get_position_hint(value.id)}")
    return value[name] if isinstance(value, Mapping) else getattr(value, name)
