"""Users' components that were written for the CPU."""

import numpy as np
import torch
from torch import nn

from components import Component, component

OFFSET = torch.tensor([0.5])


@component
class ReadsItem(Component):
    def forward(self, value):
        return value + value.sum().item()


@component
class UsesNumpy(Component):
    def forward(self, value):
        return torch.from_numpy(np.tanh(value.numpy())) + np.float32(1)


@component
class WritesThroughView(Component):
    def __attrs_post_init__(self):
        self.counts = nn.Buffer(torch.zeros(1))

    def count(self):
        self.counts.numpy()[0] += 1

    def forward(self, *, slots):
        return self.counts.expand(slots, 1) * 2


@component
class SharesArray(Component):
    def __attrs_post_init__(self):
        self.array = np.zeros(1, np.float32)
        self.tensor = torch.from_numpy(self.array)

    def forward(self, value):
        self.array += 1
        return value + self.tensor


@component
class UsesHostConstants(Component):
    def forward(self, value):
        return value[:, [0]] * torch.tensor([2.0]) + torch.from_numpy(np.ones(1, np.float32)) + OFFSET


@component
class UsesOwnGenerator(Component):
    def __attrs_post_init__(self):
        self.generator = torch.Generator().manual_seed(0)

    def forward(self, value):
        noise = torch.empty_like(value).uniform_(generator=self.generator)
        return value + noise + torch.rand(value.shape, generator=self.generator)


@component
class CreatesTensorLazily(Component):
    def __attrs_post_init__(self):
        self.total = None

    def forward(self, value):
        self.total = value.clone() if self.total is None else self.total + value
        return self.total


@component
class ModifiesArgument(Component):
    def forward(self, value):
        value.add_(1)

    def copy(self, value):
        return value.clone()

    def is_odd(self, value):
        return value[:, 0] % 2 == 1


@component
class RepeatsRows(Component):
    def forward(self, value):
        return value.repeat_interleave(torch.ones(len(value), dtype=torch.int64), 0)
