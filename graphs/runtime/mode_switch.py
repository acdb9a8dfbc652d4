"""Putting torch modules in train mode for the duration of one call."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

ModeSequence = tuple[bool, ...]
"""The `training` flag for each invocation of a module with gradients enabled, in one call. It repeats as needed."""


@attrs.frozen(eq=False)
class ModeSwitch:
    """A decorator that sets the `training` flags of the modules in `sequences` while the function runs.

    An invocation with gradients disabled is in eval mode. Afterward, the flags of `restored_modules` have their earlier
    values, even if the function calls `train` itself.
    """

    sequences: Mapping[nn.Module, ModeSequence]
    restored_modules: Sequence[nn.Module]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def run_and_restore_flags(*args: Any, **kwargs: Any) -> Any:
            flags = [module.training for module in self.restored_modules]
            try:
                if not self.sequences:
                    return function(*args, **kwargs)
                return self._run_in_train_mode(function, args, kwargs)
            finally:
                for module, flag in zip(self.restored_modules, flags, strict=True):
                    if module.training != flag:
                        module.training = flag

        return run_and_restore_flags

    def _run_in_train_mode(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        modes = {id(module): itertools.cycle(sequence) for module, sequence in self.sequences.items()}
        outer_flags: list[bool] = []

        def enter_module(module: nn.Module, _args: Any) -> None:
            if id(module) in modes:
                outer_flags.append(module.training)
                is_trained = torch.is_grad_enabled() and next(modes[id(module)])
                module.training = module.training and is_trained

        def exit_module(module: nn.Module, _args: Any, _output: Any) -> None:
            if id(module) in modes:
                module.training = outer_flags.pop()

        for module in self.sequences:
            module.training = True
        with register_module_forward_pre_hook(enter_module), register_module_forward_hook(exit_module):
            return function(*args, **kwargs)
