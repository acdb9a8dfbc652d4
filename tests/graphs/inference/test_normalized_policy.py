from pathlib import Path

import numpy as np
import onnxruntime

import graphs
from graphs.inference.onnx_export import export_policy
from tests.graphs.envs.helpers import make_spec, train_spec


def test_export_includes_observation_normalizer():
    run = train_spec(make_spec("Cue", 50, 0, wrappers=["NormalizeObservation", "NormalizeReward"]))
    policy = graphs.load_policy(run)
    env = policy.make_env()
    obs, _ = env.reset(seed=0)
    export_policy(run, Path("policy.onnx"))
    raw_obs = np.full((3, 1), env.unwrapped.cue, np.float32)
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"raw_obs": raw_obs})
    np.testing.assert_allclose(actions, [policy(obs)] * 3, atol=1e-5)
