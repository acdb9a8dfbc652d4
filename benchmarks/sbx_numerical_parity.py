"""Compare compiled SAC with SBX numerically, from the same weights, batches and noise. Requires the extra `bench`."""

import argparse
import importlib
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.bare_loop import open_collector
from benchmarks.command_timing import TableRow, print_table
from benchmarks.sbx_returns import WORKLOAD
from benchmarks.workloads import WARMUP_STEPS
from graphs.assembly.graph import Graph
from graphs.backends.cpu.backend import CpuBackend
from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec

_UPDATE_COUNTS = (1, 10)
"""When to compare the weights. After 100 updates, rounding errors alone cause differences of several percent."""


def _list_linear_layers(network: nn.Module) -> list[tuple[Tensor, Tensor]]:
    return [(layer.weight, layer.bias) for layer in network.modules() if isinstance(layer, nn.Linear)]


def _to_flax_params(layers: list[tuple[Tensor, Tensor]]) -> dict[str, Any]:
    """Convert the weight and bias of each of `layers` to the parameters of a Flax `Dense` layer."""
    return {
        f"Dense_{index}": {"kernel": weight.numpy(force=True).T.copy(), "bias": bias.numpy(force=True).copy()}
        for index, (weight, bias) in enumerate(layers)
    }


class _SbxReference:
    """SBX's SAC, initialized with the weights of `graph` and updated with the same batches and noise."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.jax = importlib.import_module("jax")
        self.model = WORKLOAD.make_baseline_model(importlib.import_module("sbx"))
        self.noise: Iterator[np.ndarray] = iter(())
        self.critic_state = self.model.policy.qf_state
        self.temperature_state = self.model.ent_coef_state
        params = self.get_skillwire_params()
        self.actor_state = self.model.policy.actor_state.replace(apply_fn=self._apply_actor, params=params["actor"])
        self.critic_state = self.critic_state.replace(params=params["critics"], target_params=params["targets"])

    def _apply_actor(self, params: Any, obs: Any) -> SimpleNamespace:
        """Return SBX's action distribution, modified to sample with `self.noise`."""
        squashed = self.model.actor.apply(params, obs)
        raw_action = squashed.distribution.mean() + squashed.distribution.stddev() * next(self.noise)
        return SimpleNamespace(sample=lambda seed: squashed.bijector.forward(raw_action), log_prob=squashed.log_prob)

    def _stack_ensemble(self, critic: Any) -> dict[str, Any]:
        """Stack the members of `critic` along a new first axis, as in SBX's vectorized critic."""
        members = [_to_flax_params(_list_linear_layers(member)) for member in critic.members]
        (module_name,) = self.critic_state.params["params"]
        return {"params": {module_name: self.jax.tree.map(lambda *arrays: np.stack(arrays), *members)}}

    def get_skillwire_params(self) -> dict[str, Any]:
        """Return a copy of the graph's weights, in SBX's layout."""
        components = self.graph.components
        *hidden_layers, (weight, bias) = _list_linear_layers(components["learner.actor"])
        # SBX has separate output layers for the mean and the log standard deviation.
        output_layers = zip(weight.chunk(2), bias.chunk(2), strict=True)
        return {
            "actor": {"params": _to_flax_params([*hidden_layers, *output_layers])},
            "critics": self._stack_ensemble(components["learner.critic"]),
            "targets": self._stack_ensemble(components["learner.target"].copy),
            "temperature": {"log_ent_coef": components["learner.temperature"].log_value.numpy(force=True).copy()},
        }

    def get_sbx_params(self) -> dict[str, Any]:
        """Return SBX's weights, with the keys of `get_skillwire_params`."""
        return {
            "actor": self.actor_state.params,
            "critics": self.critic_state.params,
            "targets": self.critic_state.target_params,
            "temperature": self.temperature_state.params,
        }

    def compute_distance(self, first_params: Any, second_params: Any) -> float:
        """Return the Euclidean distance between two parameter trees."""
        differences = self.jax.tree.leaves(self.jax.tree.map(np.subtract, first_params, second_params))
        return float(np.linalg.norm(np.concatenate([np.ravel(difference) for difference in differences])))

    def update(self, window: Mapping[str, Any]) -> None:
        """Run one SBX update on `window`. Call this just before Skillwire's update, whose noise it reproduces."""
        with torch.random.fork_rng(devices=[]):
            # SAC samples twice: the next action for the critic's target, then the action for the actor's loss.
            self.noise = iter([torch.randn_like(window["action"][:, 0]).numpy() for _ in range(2)])
        model = self.model
        fields = [window[name][:, 0].float().numpy() for name in ("obs", "action", "next_obs", "terminated", "reward")]
        discounts = np.full(WORKLOAD.batch_size, model.gamma, np.float32)
        batch = importlib.import_module("sbx.common.type_aliases").ReplayBufferSamplesNp(*fields, discounts)
        states = (self.critic_state, self.actor_state, self.temperature_state)
        # JIT compilation would capture the first update's noise as a constant.
        with self.jax.disable_jit():
            results = model._train(model.tau, model.target_entropy, 1, batch, 1, 0, *states, model.key)
        self.critic_state, self.actor_state, self.temperature_state = results[:3]


def _compare_params(reference: _SbxReference, initial_params: dict[str, Any]) -> TableRow:
    """Return each network's distance from SBX's weights, relative to its distance from `initial_params`."""
    sbx_params = reference.get_sbx_params()
    cells: TableRow = {}
    for name, params in reference.get_skillwire_params().items():
        error = reference.compute_distance(params, sbx_params[name])
        displacement = reference.compute_distance(params, initial_params[name])
        cells[name.title()] = f"{error / displacement:.3%}"
    return cells


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    validated = validate_spec(load_spec(WORKLOAD.spec, WORKLOAD.get_overrides()))
    rows: list[TableRow] = []
    with open_collector(validated, CpuBackend(1, print)) as collector:
        graph = collector.executor.graph
        reference = _SbxReference(graph)
        initial_params = reference.get_skillwire_params()
        sampler_class = type(graph.components["sampler"])
        original_batch_at = sampler_class.batch_at

        def gather_and_update_reference(*arguments: Any) -> Mapping[str, Any]:
            window = original_batch_at(*arguments)
            reference.update(window)
            return window

        with mock.patch.object(sampler_class, "batch_at", gather_and_update_reference):
            for update_count in _UPDATE_COUNTS:
                while collector.step_count < WARMUP_STEPS + update_count:
                    collector.step()
                rows.append({"Updates": update_count, **_compare_params(reference, initial_params)})
    print_table(rows)


if __name__ == "__main__":
    main()
