"""Multilayer perceptrons, and the base classes of the networks that contain one."""

from typing import Literal

import attrs
from gymnasium import Space
from torch import Tensor, nn

from components.base import Component, all_positive, component, optional_positive, validate_range
from components.networks.encoders import Encoder
from components.preprocessors import ObservationScaler
from components.preprocessors.encoding import make_unbounded_vector_space
from components.trees import Tree

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "gelu": nn.GELU, "silu": nn.SiLU}
_HIDDEN_LAYER_GAIN = 2**0.5


class _Float32Sequential(nn.Sequential):
    """A `Sequential` with a float32 output, so that under mixed precision only its layers compute in bfloat16."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).float()


@component
class MLPBase(Component):
    """Base class of the components that contain a multilayer perceptron. It declares their shared options."""

    hidden: list[int] = attrs.field(factory=lambda: [256, 256], validator=[all_positive, attrs.validators.max_len(100)])
    """The width of each hidden layer."""
    activation: Literal["relu", "tanh", "elu", "gelu", "silu"] = "relu"
    layer_norm: bool = False
    """Apply layer normalization in each hidden layer, before the activation."""
    output_gain: float | None = attrs.field(default=None, validator=optional_positive)
    """Use orthogonal initialization, with this gain in the last layer. A small gain gives initial outputs near 0."""

    def _build_mlp(self, input_size: int, output_size: int) -> nn.Sequential:
        layers: list[nn.Module] = []
        in_features = input_size
        for width in self.hidden:
            layers.append(nn.Linear(in_features, width))
            if self.layer_norm:
                layers.append(nn.LayerNorm(width))
            layers.append(_ACTIVATIONS[self.activation]())
            in_features = width
        layers.append(nn.Linear(in_features, output_size))
        if self.output_gain:
            _initialize_orthogonal(layers, self.output_gain)
        return _Float32Sequential(*layers)


def _initialize_orthogonal(layers: list[nn.Module], output_gain: float) -> None:
    for layer in layers:
        if isinstance(layer, nn.Linear):
            gain = output_gain if layer is layers[-1] else _HIDDEN_LAYER_GAIN
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)


@component
class ScaledEncoder(Encoder):
    """An `Encoder` that first applies `scaler`, unless it has a custom `body`."""

    scaler: ObservationScaler | None = None

    def __attrs_post_init__(self) -> None:
        # A spec may give one network an input that differs from the other networks'.
        self._is_scaled = self.scaler is not None and self.body is None and self.scaler.input == self.input
        super().__attrs_post_init__()

    def forward(self, value: Tree) -> Tensor:
        """Return the features `[..., size]` of `value`, which may have any leading axes."""
        if self._is_scaled:
            assert self.scaler is not None
            value = self.scaler(value)
        return super().forward(value)


@component
class Network(MLPBase):
    """Base class of the networks that encode a value of the space `input` before their multilayer perceptron."""

    input: Space
    encoder: nn.Module | None = None
    """A module that maps the input to a vector, and may be shared. By default the network creates an `Encoder`."""
    scaler: ObservationScaler | None = None
    """Scales the input of the default encoder. A custom `encoder` receives the unscaled input."""

    def __attrs_post_init__(self) -> None:
        self.encode = ScaledEncoder(input=self.input, body=self.encoder, scaler=self.scaler)


@component
class MLP(Network):
    """A multilayer perceptron from a value of any space to a vector."""

    size: int = attrs.field(validator=validate_range(1_000_000))
    """The number of outputs."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.layers = self._build_mlp(self.encode.size, self.size)
        self.output_space = make_unbounded_vector_space(self.size)

    def forward(self, value: Tree) -> Tensor:
        """Return the outputs `[..., size]` for `value`, which may have any leading axes."""
        return self.layers(self.encode(value))
