"""Selecting the implementation of `VectorEnv` that a spec's `env` section asks for."""

import functools

from graphs.envs import subprocess_worker
from graphs.envs.env_worker import WorkerConnection
from graphs.envs.factory import EnvFactory
from graphs.envs.gymnasium_vector_env import GymnasiumVectorEnv
from graphs.envs.portable_factory import PortableEnvFactory
from graphs.envs.ray_worker import RayConnection
from graphs.envs.remote_env import RemoteVectorEnv
from graphs.envs.sequential_env import SequentialVectorEnv
from graphs.envs.vector_env import VectorEnv, VectorEnvOptions

_MAX_DEFAULT_WORKERS = 32
"""It does not depend on the machine, because the envs of one worker share its global RNGs."""


def create_vector_env(
    factory: EnvFactory,
    count: int,
    options: VectorEnvOptions,
    evaluation: bool = False,
    render_mode: str | None = None,
) -> VectorEnv:
    """Create `count` envs of `factory`. Envs with a `render_mode` are always separate objects in this process."""
    settings = factory.settings
    if settings.vectorized and not render_mode:
        env = factory.make_vector_env(count, evaluation, options.device)
        return GymnasiumVectorEnv(env, options, settings.success == "any_step")
    if render_mode or not settings.remote:
        return SequentialVectorEnv([factory(evaluation, render_mode) for _ in range(count)], options)
    worker_count = min(count, settings.workers or _MAX_DEFAULT_WORKERS)
    return RemoteVectorEnv(_start_workers(factory, worker_count, evaluation), count, options)


def _start_workers(factory: EnvFactory, count: int, evaluation: bool) -> list[WorkerConnection]:
    is_ray = factory.settings.remote == "ray"
    is_forked = not is_ray and subprocess_worker.START_METHOD == "fork"
    make_env = (
        functools.partial(factory, evaluation) if is_forked else PortableEnvFactory.from_factory(factory, evaluation)
    )
    connection_class = RayConnection if is_ray else subprocess_worker.SubprocessConnection
    return [connection_class(make_env) for _ in range(count)]
