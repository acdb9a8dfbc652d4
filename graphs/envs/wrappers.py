"""Finding and applying the wrappers that a spec's `env` section lists."""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import VectorWrapper

from components import envs as built_in_envs
from components.envs.adapters.layers import Batchable
from components.envs.batched import BatchedEnv
from graphs.assembly.user_code import UserCode
from graphs.envs.wrapper_arguments import convert_wrapper_arguments
from graphs.errors import SpecError, describe_exception, suggest_name
from graphs.spec.nodes import Node
from graphs.spec.settings import EnvSettings


class WrapperEntry(NamedTuple):
    """One element of `env.wrappers`."""

    cls: type
    options: Mapping[str, Any]
    node: Node
    code: UserCode

    @property
    def is_vector_wrapper(self) -> bool:
        return issubclass(self.cls, VectorWrapper)

    def apply(self, env: gymnasium.Env) -> gymnasium.Env:
        """Return the single env `env`, wrapped."""
        return self._construct(self.cls, env)

    def apply_to_batch(self, env: gymnasium.vector.VectorEnv) -> gymnasium.vector.VectorEnv:
        """Return the vector env `env`, wrapped."""
        if not isinstance(self.cls, Batchable):
            return self._construct(self.cls, env)
        if not isinstance(env, BatchedEnv):
            raise self.node.make_error(
                f"on a vectorized env, '{self.cls.__name__}' must directly wrap one of Skillwire's batched envs; "
                "list it first, or set env.vectorized to false"
            )
        return self._construct(self.cls.batched, env)

    def _construct(self, constructor: Callable[..., Any], env: Any) -> Any:
        load_function = functools.partial(_load_function, self.code, self.node)
        try:
            return constructor(env, **convert_wrapper_arguments(self.cls, env, self.options, load_function))
        except SpecError:
            raise
        except Exception as error:
            message = f"cannot apply the wrapper '{self.cls.__name__}': {describe_exception(error)}"
            raise self.node.make_error(message) from error


def resolve_wrappers(settings: EnvSettings, env_node: Node, code: UserCode) -> list[WrapperEntry]:
    """Return the wrappers of `settings`, innermost first. Raise `SpecError` for one that does not suit the env."""
    list_node = env_node.get("wrappers")
    nodes = list_node.value if isinstance(list_node.value, list) else [list_node] * len(settings.wrappers)
    entries = []
    for wrapper, node in zip(settings.wrappers, nodes, strict=True):
        options = {"type": wrapper} if isinstance(wrapper, str) else dict(wrapper)
        cls = _find_wrapper_class(str(options.pop("type", "")), node, code, settings.vectorized)
        entry = WrapperEntry(cls, options, node, code)
        if entry.is_vector_wrapper and not settings.vectorized:
            raise node.make_error(f"'{cls.__name__}' wraps a vector env; set env.vectorized to true")
        if settings.vectorized and not entry.is_vector_wrapper and not isinstance(cls, Batchable):
            raise node.make_error(
                f"'{cls.__name__}' wraps a single env, but this env is vectorized; "
                "use a subclass of gymnasium.vector.VectorWrapper, or set env.vectorized to false"
            )
        entries.append(entry)
    return entries


def _find_wrapper_class(reference: str, node: Node, code: UserCode, is_vectorized: bool) -> type:
    """Return the class `module:name`, or `name` among the user's classes, Skillwire's and Gymnasium's."""
    module_name, _, class_name = reference.rpartition(":")
    if module_name:
        namespace = vars(code.load(module_name, node))
    else:
        namespace = _read_library_namespace(gymnasium.wrappers, class_name, node)
        if is_vectorized:
            namespace |= _read_library_namespace(gymnasium.wrappers.vector, class_name, node)
        namespace |= vars(built_in_envs) | code.classes
    classes = {
        name: cls
        for name, cls in namespace.items()
        if isinstance(cls, type) and issubclass(cls, gymnasium.Wrapper | VectorWrapper)
    }
    if class_name not in classes:
        raise node.make_error(f"there is no wrapper '{class_name}'; {suggest_name(class_name, classes)}")
    return classes[class_name]


def _read_library_namespace(module: ModuleType, class_name: str, node: Node) -> dict[str, Any]:
    """Return the names of one of Gymnasium's packages, and `class_name` if the package imports that lazily."""
    namespace = dict(vars(module))
    if class_name in module.__all__:
        try:
            namespace[class_name] = getattr(module, class_name)
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            raise node.make_error(f"cannot import the wrapper '{class_name}': {error}") from error
    return namespace


def _load_function(code: UserCode, node: Node, reference: str) -> Any:
    """Return the function that `reference` names as `module:name`."""
    module_name, _, name = reference.rpartition(":")
    if not code.trusted:
        raise node.make_error(f"this run would call '{reference}'; if you trust it, pass --trust")
    function = vars(code.load(module_name, node)).get(name) if module_name else None
    if not callable(function):
        raise node.make_error(f"'{reference}' is not a function; name one as module:function, such as numpy:sign")
    return function
