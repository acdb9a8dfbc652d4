"""The heading frame: the world frame, rotated about the vertical so that the body faces along x."""

import math

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor
from torch.nn import functional

from components.base import Component, component
from components.batches import Window
from components.preprocessors.encoding import make_unbounded_vector_space
from components.preprocessors.selection import Select, resolve_dimensions, select_dimensions

_HEADING_SIZE = 6
_LOCAL_SIZE = 5
"""The direction of the vertical, and the horizontal velocity."""


@component
class HeadingFrame(Component):
    """Expresses a body's state, and a skill that is a direction in the plane, relative to the way the body faces.

    A policy with these inputs behaves the same at every heading. If `heading` is empty, or `skill` is not a vector of
    two numbers, the frame is that of the world, and the component is a `Select` with `drop`.
    """

    input: Space
    skill: Space
    heading: list[int] | None = None
    """The dimensions of the body's quaternion (w, x, y, z) and then of its x and y velocity: `$env.heading`."""
    position: list[int] = attrs.field(factory=list)
    """The dimensions of its x and y."""
    drop: list[int | str] | None = None
    """The dimensions to omit from the output. Dropping any of `heading` selects the world frame."""

    def __attrs_post_init__(self) -> None:
        self.select = Select(input=self.input, drop=self.drop)
        self.output_space = self.select.output_space
        self.is_enabled = False
        if not self.heading or not isinstance(self.skill, spaces.Box) or self.skill.shape != (2,):
            return
        if len(self.heading) != _HEADING_SIZE or len(self.position) != 2:
            raise ValueError(f"'heading' must have 6 dimensions and 'position' 2, not {self.heading}, {self.position}")
        size = spaces.flatdim(self.input)
        heading = resolve_dimensions(self.heading, size)
        if not set(heading) <= set(self.select.kept):
            return
        self.is_enabled = True
        self._quaternion_dimensions = heading[:4]
        self._velocity_dimensions = heading[4:]
        self._position_dimensions = resolve_dimensions(self.position, size)
        self.select = Select(input=self.input, drop=[*(self.drop or []), *heading])
        self.output_space = make_unbounded_vector_space(len(self.select.kept) + _LOCAL_SIZE)
        # For each dimension, its index in the concatenation of the input and the rotated values.
        rotated_dimensions = [*self._position_dimensions, *heading]
        self._rotated_order = [
            size + rotated_dimensions.index(dimension) if dimension in rotated_dimensions else dimension
            for dimension in range(size)
        ]

    def forward(self, obs: Tensor) -> Tensor:
        """Return the other dimensions of `obs`, the vertical in the body's frame, and the velocity in this frame."""
        other_values = self.select(obs)
        if not self.is_enabled:
            return other_values
        w, x, y, z = self._get_quaternion(obs).unbind(-1)
        vertical = torch.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], -1)
        velocity = self.to_local(obs, select_dimensions(obs, self._velocity_dimensions))
        return torch.cat([other_values, vertical, velocity], -1)

    def to_local(self, obs: Tensor, vector: Tensor) -> Tensor:
        """Rotate `vector`, `[..., 2]`, such as a skill, from the world frame to the heading frame of `obs`."""
        if not self.is_enabled:
            return vector
        w, x, y, z = self._get_quaternion(obs).unbind(-1)
        forward = torch.stack([1 - 2 * (y * y + z * z), 2 * (x * y + w * z)], -1)
        cos, sin = functional.normalize(forward, dim=-1).unbind(-1)
        return _rotate(vector, cos, -sin)

    def rotate_randomly(self, window: Window) -> Window:
        """Return `window` with the `obs`, `next_obs` and `skill` of each element rotated by a uniform angle about z.

        A policy in this frame could have produced the result. A skill model that is trained on it therefore maps skills
        to moves by a rotation, which such a policy can follow, and never by a reflection.
        """
        if not self.is_enabled:
            return window
        fields = dict(window)
        angle = 2 * math.pi * torch.rand(len(window["valid"]), 1)
        fields["obs"] = self._rotate_state(window["obs"], angle)
        fields["next_obs"] = self._rotate_state(window["next_obs"], angle)
        fields["skill"] = _rotate(fields["skill"], angle.cos(), angle.sin())  # type: ignore[arg-type]
        return fields  # type: ignore[return-value]

    def _get_quaternion(self, obs: Tensor) -> Tensor:
        return functional.normalize(select_dimensions(obs, self._quaternion_dimensions), dim=-1)

    def _rotate_state(self, obs: Tensor, angle: Tensor) -> Tensor:
        position = _rotate(select_dimensions(obs, self._position_dimensions), angle.cos(), angle.sin())
        velocity = _rotate(select_dimensions(obs, self._velocity_dimensions), angle.cos(), angle.sin())
        w, x, y, z = select_dimensions(obs, self._quaternion_dimensions).unbind(-1)
        cos = (angle / 2).cos()
        sin = (angle / 2).sin()
        quaternion = torch.stack([cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w], -1)
        return select_dimensions(torch.cat([obs, position, quaternion, velocity], -1), self._rotated_order)


def _rotate(vector: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate `vector`, `[..., 2]`, counterclockwise by the angle with the cosine `cos` and sine `sin`, both `[...]`."""
    x, y = vector.unbind(-1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)
