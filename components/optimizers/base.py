"""The optimizer base class: parameter collection, differentiation, gradient clipping and weight decay."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import attrs
import torch
from torch import Tensor, nn

from components.base import Component, component, non_negative, optional_positive
from components.introspection import collect_named_tensors
from components.schedules import Schedule, get_scheduled_value, validate_non_negative_setting


@component
class Optimizer(Component, ABC):
    """Base class of the optimizers. The attribute `weights` lists the parameters that `minimize` updates."""

    of: object
    """The component whose parameters are trained, or a list of components."""
    except_for: object = None
    """Components whose parameters are excluded, such as a shared encoder that another optimizer trains."""
    lr: float | Schedule = attrs.field(default=3e-4, validator=validate_non_negative_setting)
    """The learning rate."""
    max_grad_norm: float | None = attrs.field(default=None, validator=optional_positive)
    """Clip the global L2 norm of the gradients to this value."""
    weight_decay: float = attrs.field(default=0.0, validator=non_negative)
    """The coefficient of an L2 penalty, which is added to the gradients after clipping."""

    def __attrs_post_init__(self) -> None:
        candidates = collect_named_tensors({"of": self.of}).values()
        excluded_ids = {id(tensor) for tensor in collect_named_tensors({"except_for": self.except_for}).values()}
        self.weights = [tensor for tensor in candidates if tensor.requires_grad and id(tensor) not in excluded_ids]
        if not self.weights:
            raise ValueError("'of' has no trainable parameters; set it to a network, such as $actor")

    def _create_zero_state(self) -> nn.ParameterList:
        """Return one non-trainable tensor of zeros for each trained parameter, with that parameter's shape."""
        return nn.ParameterList(
            nn.Parameter(torch.zeros_like(parameter), requires_grad=False) for parameter in self.weights
        )

    @abstractmethod
    def _transform_gradients(self, gradients: list[Tensor]) -> list[Tensor]:
        """Apply the update rule to `gradients`, without weight decay, and advance the optimizer's state."""

    def _add_weight_decay(self, updates: list[Tensor]) -> list[Tensor]:
        if not self.weight_decay:
            return updates
        return [update + self.weight_decay * parameter for update, parameter in zip(updates, self.weights, strict=True)]

    def _compute_updates(self, gradients: list[Tensor]) -> list[Tensor]:
        """Return the tensor to subtract from each parameter at a learning rate of 1."""
        return self._transform_gradients(self._add_weight_decay(gradients))

    def minimize(self, *losses: Tensor | float, step: Tensor | None = None) -> None:
        """Take one gradient step on the sum of the scalar `losses`. Other components' parameters get no gradient."""
        total_loss = sum(losses)
        if not isinstance(total_loss, Tensor) or total_loss.ndim:
            shape = list(torch.as_tensor(total_loss).shape)
            raise ValueError(f"a loss must be a scalar tensor, got {type(total_loss).__name__} of shape {shape}")
        optional_gradients: Sequence[Tensor | None] = ()
        if total_loss.requires_grad:
            # Another optimizer may differentiate a loss that shares part of this autograd graph.
            optional_gradients = torch.autograd.grad(total_loss, self.weights, allow_unused=True, retain_graph=True)
        if all(gradient is None for gradient in optional_gradients):
            raise ValueError("the loss does not depend on any parameter of this optimizer; check its option 'of'")
        with torch.no_grad():
            gradients = [
                torch.zeros_like(parameter) if gradient is None else gradient
                for gradient, parameter in zip(optional_gradients, self.weights, strict=True)
            ]
            if self.max_grad_norm is not None:
                global_norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
                clip_factor = (self.max_grad_norm / (global_norm + 1e-6)).clamp(max=1)
                gradients = [gradient * clip_factor for gradient in gradients]
            lr = get_scheduled_value(self.lr, step)
            updates = self._compute_updates(gradients)
            for parameter, update in zip(self.weights, updates, strict=True):
                parameter.sub_(lr * update)
