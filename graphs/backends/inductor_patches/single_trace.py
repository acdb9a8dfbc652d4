"""Applies the caller's decompositions in the trace that Inductor makes anyway, instead of in a trace before it.

That saves a pass over the graph, and Inductor functionalizes half as many nodes: 2 s for a SAC update.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock


def add_decompositions(decompositions: Mapping[Any, Callable[..., Any]]) -> AbstractContextManager[object]:
    """Return a context in which Inductor tries `decompositions` first, and its own if they return `NotImplemented`."""
    from torch._inductor import decomposition

    def chain_with_default(operator: Any) -> Callable[..., Any]:
        default = decomposition.decompositions.get(operator)

        def decompose(*arguments: Any, **options: Any) -> Any:
            result = decompositions[operator](*arguments, **options)
            return default(*arguments, **options) if result is NotImplemented and default else result

        return decompose

    chained_decompositions = {operator: chain_with_default(operator) for operator in decompositions}
    return mock.patch.dict(decomposition.decompositions, chained_decompositions)
