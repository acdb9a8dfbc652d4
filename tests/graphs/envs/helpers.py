"""Specs over the envs of `user_envs`."""

import graphs
from tests.graphs.specs import make_counter_spec

USER_MODULE = "tests.graphs.envs.user_envs"


def make_spec(env_name, steps=20, eval_episodes=2, act=("return obs",), sections=None, **env):
    return make_counter_spec(
        act,
        env={"id": f"{USER_MODULE}:{env_name}-v0", **env},
        imports=[USER_MODULE],
        run={"steps": steps, "eval_episodes": eval_episodes},
        **(sections or {}),
    )


def train_spec(spec):
    return graphs.train(spec, eager=True, quiet=True)
