"""The base class, decorators and option validators of components."""

import annotationlib
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

import attrs
from torch import nn


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(attrs.field,))
def component[T](cls: type[T]) -> type[T]:
    """Turn a class's annotated fields into its options: `attrs.define`, configured for `nn.Module`."""
    # Modules must be hashable, and register their submodules in their own `__setattr__`.
    return attrs.define(cls, slots=False, eq=False, repr=False, kw_only=True, on_setattr=attrs.setters.NO_OP)


class Component(nn.Module):
    """Base of the components that compute with tensors. Create parameters in `__attrs_post_init__`."""

    traceable: ClassVar[bool] = True
    """False keeps the component's steps out of compiled code."""

    def __attrs_pre_init__(self) -> None:
        super().__init__()


def eager[T](method: T) -> T:
    """Keep one method out of compiled code, as `traceable = False` does for a whole component."""
    method.traceable = False  # type: ignore[attr-defined]
    return method


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`, whose annotations may use names that only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


positive: Any = attrs.validators.gt(0)
non_negative: Any = attrs.validators.ge(0)
unit_interval: Any = attrs.validators.and_(attrs.validators.ge(0), attrs.validators.le(1))
optional_positive: Any = attrs.validators.optional(positive)
all_positive: Any = attrs.validators.deep_iterable(positive)


def validate_range(maximum: int, minimum: int = 1) -> Any:
    """Return a validator for an optional count. `maximum` should exceed real use, and prevent hangs."""
    return attrs.validators.optional([attrs.validators.ge(minimum), attrs.validators.le(maximum)])
