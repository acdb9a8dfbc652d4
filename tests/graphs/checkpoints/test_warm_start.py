import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import graphs
import runner
from graphs.spec.yaml_io import read_file
from graphs.training.collector import Collector
from graphs.training.train import check_spec
from tests.helpers import QUICK, ROOT, get_spec_error_message, read_metrics, read_weights, train

OBS = np.float32([1, 0, 0.5])


def test_load_with_frozen_keeps_earlier_policy():
    earlier = train(out="earlier")
    later = train(components__learner__load="earlier", components__learner__frozen=True, run__seed=5)
    assert graphs.load_policy(later)(OBS) == graphs.load_policy(earlier)(OBS)
    assert later.summary["updates"] == 0


def test_load_rejects_other_layer_sizes():
    train(out="earlier")
    with pytest.raises(graphs.SpecError, match=r"is \[16, 3\] in the checkpoint, but \[8, 3\] here"):
        train(components__learner__load="earlier", params__hidden=[8])


def test_load_rejects_unknown_component():
    train(out="earlier")
    overrides = {"components.learner.load": {"run": "earlier", "component": "lerner"}}
    assert "no weights for 'lerner'" in get_spec_error_message("sac_pendulum", overrides)


def test_loaded_learner_skips_warmup_after_resume():
    train(out="earlier")
    settings = {"components__learner__load": "earlier", "params__warmup_steps": 1000, "env__max_episode_steps": 10}
    uninterrupted = train(**settings)
    resumed = graphs.resume(train(run__steps=30, **settings), 60, quiet=True)
    assert read_metrics(resumed)[-1]["episode/return"] == read_metrics(uninterrupted)[-1]["episode/return"]


@pytest.mark.parametrize(
    ("spec", "loaded", "upstream"),
    [
        ("dads_point", "learner", "normalizer"),
        ("her_bit_flip", "learner", "normalizer"),
        ("hiro_point_maze", "worker.learner", "worker.view"),
    ],
)
def test_load_rejects_network_without_its_normalizer(spec, loaded, upstream):
    train(spec, "earlier")
    overrides = QUICK | {f"components.{loaded}.load": "earlier"}
    assert f"'{loaded}' was trained on the output of '{upstream}'" in get_spec_error_message(spec, overrides)
    check_spec(spec, overrides | {f"components.{upstream}.load": "earlier"})


def test_load_rejects_learner_without_its_shared_encoder():
    encoder = {"type": "MLP", "input": "$env.observation_space", "size": 4, "hidden": []}
    overrides = QUICK | {"components.shared": encoder, "components.learner.encoder": "$shared"}
    graphs.train("sac_pendulum", overrides, "earlier", eager=True, quiet=True)
    message = get_spec_error_message("sac_pendulum", overrides | {"components.learner.load": "earlier"})
    assert "'learner' was trained on the output of 'shared'" in message


@pytest.mark.parametrize("spec", ["dads_point", "hiro_point_maze", "hdqn_key"])
def test_load_option_copies_all_weights_except_optimizer_state(spec):
    earlier = read_weights(train(spec, "earlier run", params__warmup_steps=10, run__steps=200))
    settings = [f"--set={key}={value}" for key, value in QUICK.items()]
    with mock.patch.object(Collector, "step", side_effect=KeyboardInterrupt):
        assert runner.main([spec, *settings, "--seed", "7", "--load", "earlier run", "--eager", "--out", "run"]) == 130
    loaded = read_weights("run", 0)
    different_names = [name for name in earlier if not torch.equal(loaded[name], earlier[name])]
    assert [name for name in different_names if "optimizer" not in name] == []


@pytest.mark.parametrize("spec", ["sac_cartpole", "sac_blind_pendulum"])
def test_load_accepts_run_without_scalers(spec):
    earlier = shutil.copytree(ROOT / "tests/stored/format-2" / spec, "earlier")
    params = read_file(Path(earlier, "spec.yaml")).to_plain()["params"]
    overrides = {f"params.{name}": params[name] for name in ("hidden", "cell_size") if name in params}
    loaded_names = ["learner", "recurrence"] if "cell_size" in params else ["learner"]
    overrides |= {f"components.{name}.load": earlier for name in loaded_names}
    later = train(spec, run__steps=8, **overrides)
    name = "learner.actor.layers.0.weight"
    assert torch.equal(read_weights(later)[name], read_weights(earlier)[name])
