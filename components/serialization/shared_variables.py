"""Finding the globals and class attributes in which a user's components can keep state."""

import types
from collections.abc import Iterable
from pathlib import Path

from components.serialization import object_graph, type_checks
from components.serialization.reachability import Binding, find_reachable, get_bindings


def find_shared_variables(roots: Iterable[object]) -> dict[str, Binding]:
    """Return the class attributes and globals that the code of `roots` names, as `Class.name` and `file.name`.

    Only the files that a spec imports count. Any other module belongs to the calling program, which may collect results
    in it. A name that one of the classes lists as `unsaved` is left out.
    """
    user_roots = [root for root in roots if any(map(_is_from_spec_file, _get_class(root).__mro__))]
    definitions = [item.value for item in find_reachable(user_roots).values() if _is_from_spec_file(item.value)]
    classes = [definition for definition in definitions if isinstance(definition, type)]
    unsaved_names = {name for cls in classes for name in object_graph.get_unsaved_names(cls)}
    variables = {}
    for definition in definitions:
        is_class = isinstance(definition, type)
        owner_name = definition.__qualname__ if is_class else Path(definition.__code__.co_filename).stem
        for name, binding in get_bindings(definition).items():
            value = binding.get()
            is_code = type_checks.is_definition(value) or hasattr(type(value), "__get__")
            if not is_code and not type_checks.is_stateless(value) and name not in unsaved_names:
                variables[f"{owner_name}.{name}"] = binding
    return dict(sorted(variables.items()))


def _get_class(value: object) -> type:
    return value if isinstance(value, type) else type(value)


def _is_from_spec_file(value: object) -> bool:
    is_definition = isinstance(value, type | types.FunctionType)
    return is_definition and type_checks.get_package(value).startswith(type_checks.USER_MODULE_PREFIX)
