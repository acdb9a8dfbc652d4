"""Creating the envs of a spec, with errors that point to the spec's lines."""

import contextlib
import copy
import dataclasses
import functools
import warnings
from typing import Any

import attrs
import gymnasium
import torch
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id
from gymnasium.vector import AutoresetMode

from components.envs.adapters import robotics
from components.envs.adapters.divergence import guard_against_divergence
from components.envs.adapters.info_keys import SuccessAtAnyStep
from components.envs.adapters.layers import list_layers
from components.envs.adapters.rewards import report_task_reward
from components.envs.adapters.vector_entry_points import get_single_env_kwargs, get_vector_entry_point
from components.envs.batched import BatchedEnv
from graphs.assembly.env_metadata import EnvMetadata
from graphs.assembly.user_code import UserCode
from graphs.envs.construction import record_construction
from graphs.envs.gymnasium_vector_env import get_autoreset_mode
from graphs.envs.single_env_view import SingleEnvView
from graphs.envs.wrappers import resolve_wrappers
from graphs.errors import RunError, SpecError, describe_exception, suggest_name
from graphs.runtime.device_context import CPU
from graphs.spec.loader import Spec
from graphs.spec.nodes import Node
from graphs.spec.settings import EnvSettings

_DEFAULT_ENV_KEY = ""
_PROBED_ENV_COUNT = 2
"""The size of the batch from which the metadata of a vectorized env is inferred."""


@attrs.frozen
class EnvFactory:
    """Creates instances of the env that `settings` describes. `node` is the spec's section that holds them."""

    settings: EnvSettings
    node: Node
    code: UserCode
    spec: Spec
    phase: str
    """The key of this factory in the result of `make_env_factories`."""

    def __call__(self, evaluation: bool = False, render_mode: str | None = None) -> gymnasium.Env:
        """Return a new, wrapped env. With `evaluation`, `eval_kwargs` override `kwargs`.

        For a vectorized spec it is the single env of the same id, or else a view of a batch of one.
        """
        settings = self.settings
        env_id = self._import_env()
        wrappers = resolve_wrappers(settings, self.node, self.code)
        kwargs = self._get_kwargs(evaluation, render_mode)
        if settings.vectorized:
            env_spec = self._find_env_spec(env_id)
            if env_spec.entry_point is None or any(wrapper.is_vector_wrapper for wrapper in wrappers):
                return self._make_view(1, evaluation, render_mode)
            kwargs = get_single_env_kwargs(env_spec.id, kwargs)
        try:
            env = gymnasium.make(
                env_id, max_episode_steps=settings.max_episode_steps, disable_env_checker=True, **kwargs
            )
        except Exception as error:
            raise self._make_creation_error(error, env_id, evaluation) from error

        for wrapper in wrappers:
            env = wrapper.apply(env)
        if settings.success == "any_step":
            env = SuccessAtAnyStep(env)
        env = guard_against_divergence(report_task_reward(env))
        record_construction(env)
        return env

    def make_vector_env(
        self, count: int, evaluation: bool = False, device: torch.device = CPU, render_mode: str | None = None
    ) -> gymnasium.vector.VectorEnv:
        """Return a new, wrapped vector env of `count` envs. A `BatchedEnv` with no vector wrapper runs on `device`."""
        env_id = self._import_env()
        wrappers = resolve_wrappers(self.settings, self.node, self.code)
        env_spec = self._find_env_spec(env_id)
        entry_point = env_spec.vector_entry_point or get_vector_entry_point(env_spec.id)
        if entry_point is None:
            raise self.node.get("vectorized").make_error(
                f"the env '{env_id}' has no vector entry point; register one, or set env.vectorized to false"
            )
        kwargs = self._get_kwargs(evaluation, render_mode)
        if self.settings.max_episode_steps:
            kwargs["max_episode_steps"] = self.settings.max_episode_steps
        try:
            creator: Any = entry_point if callable(entry_point) else load_env_creator(entry_point)
            is_batched_env = isinstance(creator, type) and issubclass(creator, BatchedEnv)
            # Gymnasium's vector wrappers need NumPy values, and some need the default mode.
            if is_batched_env and not any(wrapper.is_vector_wrapper for wrapper in wrappers):
                kwargs = {"autoreset_mode": AutoresetMode.DISABLED} | kwargs
                kwargs = kwargs if device == CPU else {"device": device} | kwargs
            env = gymnasium.make_vec(dataclasses.replace(env_spec, vector_entry_point=creator), count, **kwargs)
            get_autoreset_mode(env)
            if env.num_envs != count:
                raise ValueError(f"it has {env.num_envs} envs, though 'num_envs' is {count}")
        except Exception as error:
            raise self._make_creation_error(error, env_id, evaluation) from error

        for wrapper in wrappers:
            env = wrapper.apply_to_batch(env)
        record_construction(env)
        return env

    def infer_metadata(self) -> EnvMetadata:
        """Return the metadata of the training env. The evaluation env is stepped too, so that it fails early."""
        if self.settings.eval_kwargs:
            self._infer_metadata(evaluation=True)
        return self._infer_metadata(evaluation=False)

    def _infer_metadata(self, evaluation: bool) -> EnvMetadata:
        env = self._make_view(_PROBED_ENV_COUNT, evaluation) if self.settings.vectorized else self(evaluation)
        with contextlib.closing(env):
            try:
                # The serializer treats a partial as stateless, so a component that keeps it does not save the spec.
                metadata = EnvMetadata.from_env(self.settings.id, env, functools.partial(self))
                if isinstance(env, SingleEnvView):
                    env.validate_final_observation()
                    env.validate_reset_mask()
                if metadata.position and isinstance(list_layers(env)[-1], BatchedEnv):
                    with self(evaluation) as single_env:  # Only its simulation can be inspected.
                        heading = EnvMetadata.from_env(metadata.id, single_env, metadata.make).heading
                    metadata = attrs.evolve(metadata, heading=heading)
            except Exception as error:
                reason = str(error) if isinstance(error, RunError) else describe_exception(error)
                raise self.node.get("id").make_error(
                    f"the env '{self.settings.id}' cannot be used: {reason}"
                ) from error
            return metadata

    def _make_view(self, count: int, evaluation: bool, render_mode: str | None = None) -> SingleEnvView:
        vector_env = self.make_vector_env(count, evaluation, render_mode=render_mode)
        view = SingleEnvView(vector_env, self.settings.id)
        record_construction(view)
        return view

    def _get_kwargs(self, evaluation: bool, render_mode: str | None) -> dict[str, Any]:
        kwargs = self.settings.kwargs | self.settings.eval_kwargs if evaluation else self.settings.kwargs
        kwargs = copy.deepcopy(kwargs)  # The env may modify them.
        return kwargs | {"render_mode": render_mode} if render_mode else kwargs

    def _import_env(self) -> str:
        """Import the module that registers the env, and return its id without that module."""
        module_name, _, env_id = self.settings.id.rpartition(":")
        self._import_env_module(module_name, env_id)
        return env_id

    def _find_env_spec(self, env_id: str) -> EnvSpec:
        """Return the registration of `env_id`, or of its latest version if it has none."""
        try:
            namespace, name, version = parse_env_id(env_id)
            version = find_highest_version(namespace, name) if version is None else version
            return gymnasium.spec(get_env_id(namespace, name, version))
        except gymnasium.error.Error as error:
            raise self._make_creation_error(error, env_id, evaluation=False) from error

    def _import_env_module(self, module_name: str | None, env_id: str) -> None:
        """Import the module that registers `env_id`: `module_name`, or else one that an adapter knows."""
        if not module_name and env_id not in gymnasium.registry:
            module_name = robotics.find_registering_module(env_id)
        if not module_name:
            return
        if message := robotics.describe_missing_extra(module_name, env_id):
            raise self.node.get("id").make_error(message)
        self.code.load(module_name, self.node.get("id"))

    def _make_creation_error(self, error: Exception, env_id: str, evaluation: bool) -> SpecError:
        """Convert an `error` of `gymnasium.make`. It is located at the first kwarg that it names, or else at `id`."""
        id_node = self.node.get("id")
        if isinstance(error, gymnasium.error.UnregisteredEnv):
            return id_node.make_error(f"there is no env '{env_id}'; {suggest_name(env_id, gymnasium.registry)}")

        # Gymnasium appends every kwarg to the message.
        reason = describe_exception(error).partition(" was raised from the environment creator")[0]

        error_node = id_node
        kwarg_nodes = self.node.get("eval_kwargs" if evaluation else "kwargs").value
        if isinstance(kwarg_nodes, dict):
            error_node = next((node for key, node in kwarg_nodes.items() if f"'{key}'" in reason), id_node)
        return error_node.make_error(f"cannot make the env '{env_id}': {reason}")


def make_env_factories(spec: Spec, code: UserCode) -> dict[str, EnvFactory]:
    """Return the factory of every phase by name, and that of the spec's top-level `env` under the empty string."""
    redirect_arguments = code.env_files.redirect_arguments
    default_factory = EnvFactory(redirect_arguments(spec.env), spec.tree.get("env"), code, spec, _DEFAULT_ENV_KEY)
    factories = {_DEFAULT_ENV_KEY: default_factory}
    for phase in spec.phases:
        if phase.env == spec.env:
            factories[phase.name] = default_factory
        else:
            factories[phase.name] = EnvFactory(redirect_arguments(phase.env), phase.env_node, code, spec, phase.name)
    return factories


def collect_env_metadata(factories: dict[str, EnvFactory]) -> dict[str, EnvMetadata]:
    """Return the metadata for every key of `factories`. Phases that use the top-level env reuse its metadata."""
    default_factory = factories[_DEFAULT_ENV_KEY]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        default_metadata = default_factory.infer_metadata()
        return {
            name: default_metadata if factory is default_factory else factory.infer_metadata()
            for name, factory in factories.items()
        }
