"""The update rules of Adam, AdamW, RMSprop and SGD. They match those of `torch.optim`."""

import attrs
import torch
from torch import Tensor, nn

from components.base import component, non_negative, positive, unit_interval
from components.optimizers.base import Optimizer


@component
class Adam(Optimizer):
    """The Adam optimizer (Kingma and Ba 2015)."""

    betas: tuple[float, float] = attrs.field(
        default=(0.9, 0.999), validator=attrs.validators.deep_iterable([attrs.validators.ge(0), attrs.validators.lt(1)])
    )
    """The decay rates of the moving averages of the gradient and of its square."""
    eps: float = attrs.field(default=1e-8, validator=positive)
    """A constant added to the denominator, for numerical stability."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.exp_avg = self._create_zero_state()
        self.exp_avg_sq = self._create_zero_state()
        # beta1 ** t and beta2 ** t, as running products so that the compiled loop over the parameters has no `pow`.
        self.mean_bias = nn.Buffer(torch.ones(()))
        self.square_bias = nn.Buffer(torch.ones(()))

    def _transform_gradients(self, gradients: list[Tensor]) -> list[Tensor]:
        beta1, beta2 = self.betas
        bias_correction1 = 1 / (1 - self.mean_bias.mul_(beta1).clamp_(min=1e-20))
        bias_correction2 = 1 / (1 - self.square_bias.mul_(beta2).clamp_(min=1e-20))
        updates = []
        for gradient, exp_avg, exp_avg_sq in zip(gradients, self.exp_avg, self.exp_avg_sq, strict=True):
            exp_avg.add_((1 - beta1) * (gradient - exp_avg))
            exp_avg_sq.add_((1 - beta2) * (gradient.square() - exp_avg_sq))
            updates.append(exp_avg * bias_correction1 / ((exp_avg_sq * bias_correction2).sqrt() + self.eps))
        return updates


@component
class AdamW(Adam):
    """Adam with decoupled weight decay, which does not enter the moving averages (Loshchilov and Hutter 2019)."""

    weight_decay: float = attrs.field(default=0.01, validator=non_negative)
    """Each step shrinks the parameters by the fraction `lr * weight_decay`."""

    def _compute_updates(self, gradients: list[Tensor]) -> list[Tensor]:
        return self._add_weight_decay(self._transform_gradients(gradients))


@component
class RMSprop(Optimizer):
    """Divides each gradient by the square root of a moving average of its square."""

    smoothing: float = attrs.field(default=0.99, validator=unit_interval)
    """The decay rate of the moving average (`alpha` in `torch.optim.RMSprop`)."""
    eps: float = attrs.field(default=1e-8, validator=positive)
    """A constant added to the denominator, for numerical stability."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.exp_avg_sq = self._create_zero_state()

    def _transform_gradients(self, gradients: list[Tensor]) -> list[Tensor]:
        for gradient, exp_avg_sq in zip(gradients, self.exp_avg_sq, strict=True):
            exp_avg_sq.add_((1 - self.smoothing) * (gradient.square() - exp_avg_sq))
        return [
            gradient / (exp_avg_sq.sqrt() + self.eps)
            for gradient, exp_avg_sq in zip(gradients, self.exp_avg_sq, strict=True)
        ]


@component
class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    momentum: float = attrs.field(default=0.0, validator=unit_interval)
    """The decay rate of the velocity, which accumulates the gradients."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.velocities = self._create_zero_state()

    def _transform_gradients(self, gradients: list[Tensor]) -> list[Tensor]:
        updates = []
        for gradient, velocity in zip(gradients, self.velocities, strict=True):
            velocity.mul_(self.momentum).add_(gradient)
            updates.append(velocity)
        return updates
