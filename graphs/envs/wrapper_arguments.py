"""Converting the YAML values of a wrapper's options to the types that its constructor is annotated with."""

import annotationlib
import copy
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np


def convert_wrapper_arguments(
    wrapper_class: type, env: gymnasium.Env, options: Mapping[str, Any], load_function: Callable[[str], Any]
) -> dict[str, Any]:
    """Return a deep copy of `options`, in which lists are tuples or arrays where `wrapper_class` takes no list.

    `load_function` resolves the string `module:name` for a parameter that takes a callable.
    """
    arguments = copy.deepcopy(dict(options))
    signature = inspect.signature(wrapper_class, annotation_format=annotationlib.Format.STRING)
    for name in arguments.keys() & signature.parameters.keys():
        value = arguments[name]
        type_names = set(re.findall(r"\w+", str(signature.parameters[name].annotation).lower()))
        if isinstance(value, str) and "callable" in type_names and "str" not in type_names:
            arguments[name] = load_function(value)
        elif not isinstance(value, list) or type_names & {"list", "sequence"}:
            continue
        elif "ndarray" in type_names:
            arguments[name] = np.array(value)
        elif "tuple" in type_names:
            arguments[name] = tuple(value)
        elif "obstype" in type_names:
            arguments[name] = np.array(value, env.observation_space.dtype)
    return arguments
