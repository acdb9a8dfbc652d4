"""The record of what each call did in the dry run, on which the passes and the partitioner rely."""

from collections.abc import Mapping

import attrs

from graphs.ir.nodes import Call


@attrs.define
class CallEffects:
    """The observed side effects and output types of one call."""

    modified_tensors: set[str] = attrs.field(factory=set)
    """The paths of the tensors that the call modified in place."""
    trained_parameters: set[str] = attrs.field(factory=set)
    """The paths in `modified_tensors` whose tensors require gradients."""
    differentiates: bool = False
    """Whether the call computed a gradient."""
    carries_gradient: bool = False
    """Whether a gradient may flow through one of the call's outputs."""
    scalar_outputs: set[str] = attrs.field(factory=set)
    """The output variables that are zero-dimensional floating-point tensors."""
    boolean_outputs: set[str] = attrs.field(factory=set)
    """The output variables that are Python booleans."""
    largest_matmul_size: int = 0
    """The number of multiply-adds in the call's largest linear or convolutional layer."""
    writes_output: bool = False
    """Whether users' code printed, logged or wrote to a file, which a kernel would not repeat."""
    untraceable_reason: str | None = None
    """The reason why the call cannot be compiled, as a verb phrase, or None if it can."""


EffectsByCall = Mapping[str, CallEffects]
"""Effects by `Call.id`."""

_UNKNOWN_EFFECTS = CallEffects(
    differentiates=True, carries_gradient=True, untraceable_reason="was never reached in the dry run"
)


def get_call_effects(effects: EffectsByCall, call: Call) -> CallEffects:
    """Return the effects of `call`. One that the dry run did not reach is assumed to differentiate and not to trace."""
    return effects.get(call.id, _UNKNOWN_EFFECTS)
