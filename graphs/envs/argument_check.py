"""Checking an env's arguments for a string where it expects a boolean, and the reverse."""

import contextlib
import inspect

from components.envs.adapters.layers import list_layers
from graphs.envs.factory import EnvFactory
from graphs.spec.params import find_param_definition
from graphs.spec.scalars import is_boolean_word
from graphs.spec.type_validation import get_options, validate_boolean_argument


def validate_boolean_kwargs(factory: EnvFactory) -> None:
    """Apply `validate_boolean_argument` to the `kwargs` and `eval_kwargs` of `factory`, by its env's signature."""
    sections = {"kwargs": factory.settings.kwargs, "eval_kwargs": factory.settings.eval_kwargs}
    arguments = [
        (section, name, value)
        for section, kwargs in sections.items()
        for name, value in kwargs.items()
        if isinstance(value, bool) or is_boolean_word(value)
    ]
    if not arguments:
        return
    with factory() as env:
        env_class = type(list_layers(env)[-1])
    parameters: dict[str, inspect.Parameter] = {}
    for cls in reversed(env_class.__mro__):  # A subclass may pass its `**kwargs` on.
        with contextlib.suppress(ValueError):  # A native class has no signature.
            parameters |= get_options(cls)
    for section, name, value in arguments:
        if name in parameters:
            node = find_param_definition(factory.node.get(section).get(name), (factory.spec.tree,))
            validate_boolean_argument(node, value, parameters[name], f"'{name}' of the env")
