from pathlib import Path
from unittest import mock

import pytest
import torch

from graphs.backends import inductor
from graphs.backends.cuda.backend import fuse_operations
from graphs.backends.cuda.rewriting import rewrite_for_capture
from graphs.runtime.meters import Meter
from tests.graphs.backends.cuda.helpers import needs_gpu, open_gpu_loop
from tests.graphs.backends.helpers import needs_compiler
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import run_loop_steps

USER_COMPONENTS = str(Path(__file__).with_name("user_components.py"))
SMALL = {"params.hidden": [8], "params.batch_size": 8, "env.count": 2}
OFF_POLICY = SMALL | {"params.warmup_steps": 22}
OVERRIDES_BY_SPEC = {
    # The replay wraps around, and holds the ends of episodes.
    "sac_pendulum": OFF_POLICY | {"params.capacity": 20, "env.max_episode_steps": 4, "params.n_step": 2},
    "td3_pendulum": OFF_POLICY,
    "dddqn_cartpole": OFF_POLICY,
    "ppo_cartpole": SMALL | {"params.rollout_steps": 16, "params.epochs": 1},
}


def make_user_spec(type_name, act, **keys):
    spec = make_counter_spec(act, components=make_components(part=type_name), **keys)
    spec["env"] |= {"count": 3, "kwargs": {"lengths": [2, 3, 5], "low": [-1000], "high": [1000]}}
    return spec | {"imports": [USER_COMPONENTS]}


def read_meters(graph):
    return {name: meter.totals.tolist() for name, meter in graph.meters.items() if isinstance(meter, Meter)}


def train_on_gpu(gpu, spec, **options):
    with open_gpu_loop(gpu, spec, OVERRIDES_BY_SPEC[spec], **options) as loop:
        loop.run(18)
        tensors = {name: tensor.detach().cpu() for name, tensor in loop.graph.tensors.items()}
        return loop, tensors, read_meters(loop.graph)


@pytest.mark.parametrize("fuses", [False, pytest.param(True, marks=needs_gpu)])
@pytest.mark.parametrize("spec", OVERRIDES_BY_SPEC)
def test_cuda_graphs_train_as_eager_code_does(gpu, spec, fuses):
    eager_loop, expected_tensors, expected_meters = train_on_gpu(gpu, spec, compiled=False)
    loop, tensors, meters = train_on_gpu(gpu, spec, fuses=fuses)
    assert loop.backend.fallback_messages == []
    assert set(loop.backend.compiled_event_names) == {event.name for event in loop.collector.executor.events}
    assert loop.collector.update_count == eager_loop.collector.update_count > 3
    tolerances = {"atol": 5e-4, "rtol": 1e-3} if fuses else {"atol": 0, "rtol": 0}
    torch.testing.assert_close(tensors, expected_tensors, **tolerances)
    torch.testing.assert_close(meters, expected_meters, **tolerances)


def test_cuda_graph_contains_sampling_and_update(gpu):
    with open_gpu_loop(gpu, "sac_pendulum", OFF_POLICY | {"params.prioritized": True}) as loop:
        loop.run(13)
        assert loop.backend.compiled_event_names.count("train") == 1
        with pytest.MonkeyPatch.context() as patcher:
            for name in ("sample", "update"):
                patcher.setattr(type(loop.graph.components["sampler"]), name, None)
            assert loop.list_host_accesses(2) == []


def test_cuda_graph_outputs_survive_later_launches(gpu):
    with open_gpu_loop(gpu, make_user_spec("UsesHostConstants", ["action = part(obs)", "return action"])) as loop:
        actions = []
        for _ in range(2):
            loop.run(1)
            actions.append(loop.collector.executor.values["action"])
        assert loop.backend.compiled_event_names == ["choose"]
        assert [action[0].item() for action in actions] == [1.5, 3.5]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("type_name", "steps"),
    [
        ("ReadsItem", ["action = part(obs)"]),
        ("UsesNumpy", ["action = part(obs)"]),
        ("WritesThroughView", ["part.count()", "action = part()"]),
        ("SharesArray", ["action = part(obs)"]),
        ("UsesHostConstants", ["action = part(obs)"]),
        ("UsesOwnGenerator", ["action = part(obs)"]),
        ("CreatesTensorLazily", ["action = part(obs)"]),
        ("ModifiesArgument", ["part(total)", "action = part.copy(total)"]),
        ("RepeatsRows", ["action = part(obs)"]),
    ],
)
def test_user_component_gives_cpu_results_on_gpu(gpu, type_name, steps, compiled):
    state = {"total": "$env.observation_space"}
    spec = make_user_spec(type_name, [*steps, "log(action=action)", "return action"], state=state)
    expected_meters = read_meters(run_loop_steps(spec, 6).graph)
    with open_gpu_loop(gpu, spec, compiled=compiled) as loop:
        loop.run(6)
        assert loop.collector.executor.values["action"].device == gpu.device
        assert expected_meters["choose/action"][0] > 0
        torch.testing.assert_close(read_meters(loop.graph), expected_meters, atol=1e-5, rtol=1e-6)


def test_synchronizing_region_runs_eagerly_with_reason(gpu):
    with open_gpu_loop(gpu, make_user_spec("RepeatsRows", ["action = part(obs)", "return action"])) as loop:
        loop.run(1)
        (message,) = loop.backend.fallback_messages
        assert message.startswith("part of 'choose' runs eagerly")


@pytest.mark.parametrize("type_name", ["ReadsItem", "UsesNumpy"])
def test_host_access_check_detects_planted_access(gpu, type_name):
    with open_gpu_loop(gpu, make_user_spec(type_name, ["action = part(obs)", "return action"])) as loop:
        loop.run(2)
        assert loop.list_host_accesses(1) != []


def test_episode_events_with_empty_masks_match_cpu_without_host_access(gpu):
    events = {
        "begin": make_event("episode_start", "total = part.copy(obs)", "log(starts=1)"),
        "end": make_event(
            "episode_end", "is_odd = part.is_odd(next_obs)", "log(length=next_obs)", "log(odd=next_obs) if is_odd"
        ),
    }
    spec = make_user_spec("ModifiesArgument", ["return obs"], events=events, state={"total": "$env.observation_space"})
    expected_meters = read_meters(run_loop_steps(spec, 12).graph)
    with open_gpu_loop(gpu, spec) as loop, pytest.MonkeyPatch.context() as patcher:
        # As for an env on the GPU, whose masks the host does not read.
        executor = loop.collector.executor
        act, observe = executor.act, executor.observe
        patcher.setattr(executor, "act", lambda *args: act(*args[:4], True))
        patcher.setattr(executor, "observe", lambda result: observe(result._replace(any_done=True)))
        loop.run(1)
        assert loop.list_host_accesses(11) == []
        assert read_meters(loop.graph) == expected_meters
    assert 0 < expected_meters["end/odd"][1] < expected_meters["end/length"][1]
    assert 1 < expected_meters["begin/starts"][1] < 12


def test_failed_fusion_captures_region_as_traced(gpu, monkeypatch):
    monkeypatch.setattr("graphs.backends.cuda.backend._MIN_FUSED_OPERATIONS", 0)
    monkeypatch.setattr("graphs.backends.inductor.import_inductor", mock.Mock(side_effect=OSError("no compiler")))
    spec = make_user_spec("UsesHostConstants", ["action = part(obs)", "return action"])
    with open_gpu_loop(gpu, spec, fuses=True) as loop:
        loop.run(2)
        assert loop.collector.executor.values["action"][0].item() == 3.5
    assert loop.backend.compiled_event_names == ["choose"]
    assert loop.backend.fallback_messages == ["part of 'choose' is not fused, and is slower: OSError: no compiler"]


@needs_compiler
def test_fused_function_updates_arguments_in_place():
    """Inductor builds for the CPU here, from the graph and with the options that it gets for a GPU."""
    covariance = torch.tensor([[2.0, 1.0], [1.0, 2.0]])

    def add_and_decompose(amount):
        return [torch.linalg.eigh(covariance.add_(amount * torch.tensor([[0.0, 1.0], [1.0, 0.0]]))).eigenvalues]

    module, captured = inductor.trace_function(add_and_decompose, [torch.zeros(())])
    arguments = [torch.ones(()), *captured]
    with inductor.disable_grad_and_autocast():
        (eigenvalues,) = fuse_operations(rewrite_for_capture(module, torch.device("cpu")), arguments)(*arguments)
    assert covariance.tolist() == [[2, 2], [2, 2]]
    assert eigenvalues.tolist() == [0, 4]
