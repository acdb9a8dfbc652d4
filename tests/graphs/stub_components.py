"""User-defined components for the specs of these tests."""

import attrs
import numpy as np
import torch
from torch import nn

from components import Component, component


@attrs.define
class Add:
    amount: float = 1.0

    def __call__(self, value):
        return value + self.amount


@attrs.define
class Above:
    level: float

    def __call__(self, value):
        return value[:, 0] > self.level


@attrs.define
class ValueRecorder:
    """Appends its arguments to a Python list."""

    values: list = attrs.field(factory=list)

    def record(self, value):
        self.values.append(torch.as_tensor(value).tolist())

    def record_step(self, *, step):
        self.values.append(int(step))


@component
class Line(Component):
    """`slope * x`, where the slope is learned."""

    def __attrs_post_init__(self):
        self.slope = nn.Parameter(torch.zeros(()))

    def forward(self, value):
        return self.slope * value

    def compute_loss(self, *, training: bool):
        return (self.slope - 1).square() / 2


@attrs.define
class Applies:
    function: object

    def __call__(self, value):
        return self.function(value)


@attrs.define
class Counting:
    calls: int = 0

    def __call__(self, value):
        self.calls += 1
        return value * 0 + self.calls


@attrs.define
class Untraceable:
    how: str

    def __call__(self, value):
        match self.how:
            case "item":
                return value + 0 * value.sum().item()
            case "numpy":
                return np.asarray(value) + 0
            case "random":
                return value + 0 * np.random.rand()
            case "mask":
                return value + 0 * value[value > 0].sum()
        return value.data


@attrs.define
class Sorted:
    """Uses an operator that compiled code must call back into torch for."""

    def __call__(self, value):
        matrix = torch.diag(torch.stack([value.sum() + 5, value.sum() * 2]))
        return value * 0 + torch.linalg.eigh(matrix)[0][0]
