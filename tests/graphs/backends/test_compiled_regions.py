import types
from unittest import mock

import pytest
import torch

import graphs
from components.serialization import load_weights
from graphs.backends import compiled_regions, inductor
from graphs.backends.cpu.backend import CpuBackend
from graphs.backends.cpu.verification import verify_kernel
from graphs.runtime.interpreter import UPDATE_COUNT
from tests.graphs.backends.helpers import assert_compiled, needs_compiler, run_with_backend
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import FxInterpreterBackend, run_loop_steps, train

# Wide enough that some matmuls call a library, while the thin ones become loops.
SAC_OVERRIDES = {
    "params.hidden": [128, 128],
    "params.batch_size": 128,
    "params.warmup_steps": 10,
    "params.n_step": 3,
    "env.count": 2,
}


@pytest.fixture
def backend():
    return CpuBackend(1, print)


@pytest.fixture
def kernel_calls(monkeypatch):
    """Its `call_count` counts the calls of native kernels, except while a new one is verified."""
    counter = types.SimpleNamespace(call_count=0)
    original_load = inductor.load_library

    def load_counting_kernel(directory):
        kernel = original_load(directory)

        def run_kernel(inputs):
            counter.call_count += 1
            return kernel(inputs)

        return run_kernel

    def verify_without_counting(*arguments):
        call_count = counter.call_count
        verify_kernel(*arguments)
        counter.call_count = call_count

    monkeypatch.setattr(inductor, "load_library", load_counting_kernel)
    monkeypatch.setattr("graphs.backends.cpu.kernel_builder.verify_kernel", verify_without_counting)
    return counter


def compute_seeded_action(result, obs):
    torch.manual_seed(1)
    with torch.no_grad():
        return result.executor.act(100, obs, None, torch.zeros(len(obs), dtype=torch.bool), False)


@needs_compiler
def test_compiled_sac_matches_eager_weights_and_metrics(backend, kernel_calls):
    eager = run_loop_steps("sac_pendulum", 10, SAC_OVERRIDES)
    compiled = run_with_backend(backend, "sac_pendulum", 10, SAC_OVERRIDES)
    assert_compiled(backend, ["choose", "train"])
    assert backend.kernel_count == 2
    assert kernel_calls.call_count == 10 + 10 + 2  # The actions, the updates, and one trial call of each kernel.
    torch.testing.assert_close(compiled.graph.tensors, eager.graph.tensors, atol=2e-4, rtol=1e-3)
    for name in ("learner/critic_loss", "learner/actor_loss", "learner/alpha"):
        assert compiled.graph.meters[name].flush() == pytest.approx(eager.graph.meters[name].flush(), rel=1e-3)


@needs_compiler
def test_compiled_bfloat16_update_on_two_threads_matches_eager():
    # Wide enough for bfloat16 matmuls, with a batch that is split between the two threads.
    overrides = {
        "params.hidden": [128, 128],
        "params.batch_size": 256,
        "params.warmup_steps": 10,
        "params.lr": 1e-4,
        "params.updates_per_step": 1,
        "run.precision": "bfloat16",
    }
    backend = CpuBackend(2, print)
    eager = run_loop_steps("dqn_cartpole", 20, overrides)
    compiled = run_with_backend(backend, "dqn_cartpole", 20, overrides, "train")
    assert_compiled(backend, ["train"])

    name = "learner.critic.members.0.2.weight"
    initial_weight = run_loop_steps("dqn_cartpole", 0, overrides).graph.tensors[name]
    eager_change = eager.graph.tensors[name] - initial_weight
    compiled_change = compiled.graph.tensors[name] - initial_weight
    assert compiled_change.dtype == torch.float32
    assert torch.cosine_similarity(eager_change.flatten(), compiled_change.flatten(), dim=0) > 0.99
    expected_loss = eager.graph.meters["learner/critic_loss"].flush()
    assert compiled.graph.meters["learner/critic_loss"].flush() == pytest.approx(expected_loss, rel=0.01)


@pytest.mark.parametrize("spec", ["sac_pendulum", "td3_pendulum", "dddqn_cartpole"])
def test_batch_prefetching_does_not_change_updates(spec, monkeypatch):
    monkeypatch.setattr(compiled_regions, "_MAX_PREFETCH_BYTES", 1000)  # Two or three batches.
    overrides = {"params.hidden": [8], "params.batch_size": 8, "params.warmup_steps": 9, "params.updates_per_step": 7}
    backend = FxInterpreterBackend(1, print)
    eager = run_loop_steps(spec, 11, overrides)
    prefetched = run_with_backend(backend, spec, 11, overrides, "train")
    assert_compiled(backend, ["train"])
    assert eager.executor.values[UPDATE_COUNT] == 14
    assert prefetched.executor.values[UPDATE_COUNT] == 14
    torch.testing.assert_close(prefetched.graph.tensors, eager.graph.tensors, atol=1e-6, rtol=1e-5)


@needs_compiler
def test_kernel_reads_weights_loaded_after_compilation(backend, kernel_calls):
    eager = run_loop_steps("sac_pendulum", 1, SAC_OVERRIDES)
    compiled = run_with_backend(backend, "sac_pendulum", 1, SAC_OVERRIDES)
    new_weights = {
        name: torch.randn_like(tensor) / 9 if tensor.requires_grad else tensor
        for name, tensor in eager.graph.tensors.items()
    }
    obs = torch.ones(2, 3)
    old_action = compute_seeded_action(compiled, obs)
    load_weights(new_weights, eager.graph.tensors)
    load_weights(new_weights, compiled.graph.tensors)

    kernel_calls.call_count = 0
    new_action = compute_seeded_action(compiled, obs)
    assert kernel_calls.call_count == 1
    torch.testing.assert_close(new_action, compute_seeded_action(eager, obs), atol=1e-5, rtol=0)
    assert not torch.allclose(new_action, old_action, atol=1e-2)


@needs_compiler
def test_kernel_accepts_inputs_whose_strides_change(backend, kernel_calls):
    eager = run_loop_steps("sac_pendulum", 1, SAC_OVERRIDES)
    compiled = run_with_backend(backend, "sac_pendulum", 1, SAC_OVERRIDES)
    observations = [torch.randn(2, 3), torch.randn(3, 2).t(), torch.randn(2, 6)[:, ::2], torch.randn(2, 3)]
    kernel_calls.call_count = 0
    for obs in observations:
        expected = compute_seeded_action(eager, obs)
        torch.testing.assert_close(compute_seeded_action(compiled, obs), expected, atol=1e-5, rtol=0)
    assert kernel_calls.call_count == len(observations)


@needs_compiler
def test_kernel_supports_masks_state_and_operators_without_c_bindings(backend, kernel_calls):
    spec = make_counter_spec(
        ["late = above(obs)", "total = add(total) if late", "lowest = sorted(obs)", "return obs"],
        {"keep": make_event("step", "memory.add(total=total, lowest=lowest)")},
        env={"count": 2},
        state={"total": "float", "lowest": "$env.observation_space"},
        components=make_components(
            add="Add", above={"type": "Above", "level": 0.5}, sorted="Sorted", memory={"type": "Replay", "capacity": 99}
        ),
    )
    stored = run_with_backend(backend, spec, 4).read_memory()
    assert_compiled(backend, ["choose"])
    assert kernel_calls.call_count == 4 + 1  # The actions, and one trial call.
    assert stored == run_loop_steps(spec, 4).read_memory()
    assert stored["total"][0] == [0, 1, 2, 0]
    assert stored["lowest"][0] == [0, 4, 8, 0]


@pytest.mark.parametrize(
    ("component", "reason"),
    [
        ({"type": "Counting"}, "changes the Python attribute 'calls' of Counting"),
        ({"type": "Untraceable", "how": "item"}, "reads a tensor's value in Python (item)"),
        ({"type": "Untraceable", "how": "numpy"}, "reads a tensor's value in Python"),
        ({"type": "Untraceable", "how": "random"}, "random numbers of NumPy"),
        ({"type": "Untraceable", "how": "mask"}, "shape depends on the data"),
        ({"type": "Untraceable", "how": "data"}, "`.data`"),
    ],
)
def test_untraceable_call_runs_eagerly_and_reports_reason(backend, component, reason):
    spec = make_counter_spec(
        ["action = custom(obs)", "return action"],
        {"keep": make_event("step", "memory.add(action=action)")},
        components=make_components(custom=component, memory={"type": "Replay", "capacity": 9}),
    )
    compiled = run_with_backend(backend, spec, 4)
    (message,) = backend.fallback_messages
    assert message.startswith("custom (the spec) runs eagerly")
    assert reason in message
    assert compiled.read_memory() == run_loop_steps(spec, 4).read_memory()


def test_gradient_flows_through_untraceable_call(backend):
    spec = make_counter_spec(
        events={
            "learn": make_event(
                {"rate": 1}, "error = line.compute_loss()", "loss = custom(error)", "sgd.minimize(loss)"
            )
        },
        components=make_components(
            line="Line", custom={"type": "Untraceable", "how": "item"}, sgd={"type": "SGD", "of": "$line", "lr": 0.5}
        ),
    )
    compiled = run_with_backend(backend, spec, 2)
    assert compiled.graph.components["line"].slope.item() == 0.75
    assert "sgd.minimize (the spec) runs eagerly: it takes its gradient" in backend.fallback_messages[1]


@pytest.mark.parametrize(
    ("error", "reason"), [(OSError("no space left\ndetails"), "OSError: no space left"), (ValueError(), "")]
)
def test_failed_compilation_falls_back_with_identical_results(monkeypatch, error, reason):
    monkeypatch.setattr(CpuBackend, "create_kernel", mock.Mock(side_effect=error))
    log_messages = []
    backend = CpuBackend(1, log_messages.append)
    eager = run_loop_steps("sac_pendulum", 8, SAC_OVERRIDES)
    fallback = run_with_backend(backend, "sac_pendulum", 8, SAC_OVERRIDES)
    torch.testing.assert_close(fallback.graph.tensors, eager.graph.tensors, atol=0, rtol=0)
    assert backend.kernel_count == 0
    assert f"part of 'train' runs eagerly: {reason}" in backend.fallback_messages
    assert log_messages == [f"warning: {message}" for message in backend.fallback_messages]


def test_region_runs_eagerly_beyond_variant_limit():
    backend = FxInterpreterBackend(1, print)
    spec = make_counter_spec(["action = add(obs)", "return action"], components=make_components(add="Add"))
    eager = run_loop_steps(spec, 1)
    compiled = run_with_backend(backend, spec, 1, event_name="choose")
    for dtype in (torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.int64):
        obs = torch.ones(1, 1, dtype=dtype)
        torch.testing.assert_close(compute_seeded_action(compiled, obs), compute_seeded_action(eager, obs))
    assert backend.kernel_count == 4
    (message,) = backend.fallback_messages
    assert "its inputs have more than 4 combinations of shapes and constants" in message


@needs_compiler
def test_compiled_policy_matches_eager_after_weights_change(kernel_calls):
    run = train("td3_pendulum")
    obs = [1, 0, 0.5]
    eager = graphs.load_policy(run)
    compiled = graphs.load_policy(run, compiled=True)
    old_action = eager(obs)
    assert compiled(obs) == pytest.approx(old_action, abs=1e-5)

    for policy in (eager, compiled):
        policy.graph.tensors["learner.actor.layers.2.bias"].data += 1
    kernel_calls.call_count = 0
    new_action = compiled(obs)
    assert kernel_calls.call_count == 1
    assert new_action == pytest.approx(eager(obs), abs=1e-5)
    assert new_action != pytest.approx(old_action, abs=1e-5)
