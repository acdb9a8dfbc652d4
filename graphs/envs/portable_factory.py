"""An env factory that can be sent to a process that has not loaded the spec."""

import functools
import hashlib
import pickle
import tempfile
from collections.abc import Mapping
from pathlib import Path

import attrs
import gymnasium

from graphs.assembly.spec_files import collect_spec_files
from graphs.assembly.user_code import UserCode
from graphs.envs.factory import EnvFactory, make_env_factories
from graphs.io import write_files
from graphs.spec.loader import load_spec


@attrs.frozen(slots=False)
class PortableEnvFactory:
    """Creates the env of `phase` from `spec_files`, the files of its run."""

    spec_files: Mapping[str, bytes]
    is_trusted: bool
    phase: str
    evaluation: bool

    @classmethod
    def from_factory(cls, factory: EnvFactory, evaluation: bool) -> PortableEnvFactory:
        """Return the picklable equivalent of `functools.partial(factory, evaluation)`."""
        return cls(collect_spec_files(factory.spec, factory.code), factory.code.trusted, factory.phase, evaluation)

    def __call__(self) -> gymnasium.Env:
        return self._factory(self.evaluation)

    @functools.cached_property
    def _factory(self) -> EnvFactory:
        digest = hashlib.sha256(pickle.dumps(sorted(self.spec_files.items()))).hexdigest()
        spec_directory = Path(_get_temporary_directory().name, digest)
        if not (spec_directory / "spec.yaml").exists():
            write_files(spec_directory, self.spec_files)
        spec = load_spec(spec_directory / "spec.yaml")
        return make_env_factories(spec, UserCode(spec, self.is_trusted))[self.phase]


@functools.cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a directory that lasts as long as this process."""
    return tempfile.TemporaryDirectory()
