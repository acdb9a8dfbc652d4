"""Importing the user's Python files and modules, which a spec lists under `imports`."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from components.envs.adapters import robotics
from components.serialization.initial_state import Digest, compute_digest
from components.serialization.shared_variables import find_shared_variables
from components.serialization.type_checks import USER_MODULE_PREFIX
from graphs.assembly import data_files
from graphs.assembly.env_files import EnvFiles
from graphs.errors import SpecError, describe_exception
from graphs.runtime.step_errors import find_user_frame
from graphs.seeding import SETUP_SEED_KEY, fork_seeded_rng
from graphs.spec.loader import Spec
from graphs.spec.nodes import Node

CODE_DIRECTORY = "code"
"""The subdirectory of a run directory that contains copies of the user's files."""

_ALWAYS_TRUSTED_MODULES = ("gymnasium", "gymnasium.wrappers", *robotics.TRUSTED_MODULES)


class _LoadedModule(NamedTuple):
    module: ModuleType
    sources: dict[Path, bytes]
    """The source of the module's file, and then of the local modules that it imports. Empty for an installed module."""
    data: dict[Path, bytes]
    """The contents of the data files that `sources` name."""
    env_specs: dict[str, EnvSpec]
    """The entries that the module added to Gymnasium's registry."""
    variable_digest: Digest = None
    """That of the globals and class attributes of its components, after it was executed."""


_module_cache: dict[str, _LoadedModule] = {}


class UserCode:
    """The modules that `spec` imports, and the files that they and the spec's envs read.

    Unless `trusted`, only Gymnasium and its robotics envs may be imported.
    With `defer_import_errors`, an entry of `imports` that raises `ImportError` is skipped until it is passed to `load`.
    """

    def __init__(self, spec: Spec, trusted: bool = True, defer_import_errors: bool = False) -> None:
        self.trusted = trusted
        self.classes: dict[str, type] = {}
        """The public classes of the imported modules, by name."""
        self.import_errors: list[SpecError] = []
        """The error of each entry that `defer_import_errors` skipped."""
        self._modules: dict[tuple[str, Path], ModuleType] = {}
        self._spec = spec
        self._entries: list[Path | str] = []
        self._sources: list[tuple[Path, Path, bytes]] = []
        """The import root, path and content of each local source file."""
        self._data: dict[Path, bytes] = {}
        for node in spec.tree.get("imports").require_list("'imports'"):
            if not isinstance(node.value, str):
                raise node.make_error(
                    f"an import is the path of a Python file or the name of a module, not {node.to_plain()!r}"
                )
            try:
                self.load(node.value, node)
            except SpecError as error:
                if not (defer_import_errors and isinstance(error.__cause__, ImportError)):
                    raise
                self.import_errors.append(error)

        declared_files = data_files.read_declared_files(spec, trusted)
        self.env_files = EnvFiles(spec, {} if self.reads_own_directory else declared_files)
        self._declared_paths = [path for path in declared_files if path not in self.env_files.declared_names]
        self._data |= {path: declared_files[path] for path in self._declared_paths}

    @property
    def component_classes(self) -> dict[str, type]:
        """The entries of `classes` that are not envs or wrappers."""
        return {name: cls for name, cls in self.classes.items() if not issubclass(cls, gymnasium.Env)}

    @property
    def files(self) -> dict[str, bytes]:
        """The imported local files, the local modules that they import, and their data, by path under `code/`."""
        names = self._get_stored_names()
        contents = {path: source for _, path, source in self._sources}
        return {names[path]: content for path, content in (self._data | contents).items()}

    @property
    def entries(self) -> list[str]:
        """The imports that reproduce this code. Each is a key of `files`, or the name of an installed module."""
        names = self._get_stored_names()
        return list(dict.fromkeys(names[entry] if isinstance(entry, Path) else entry for entry in self._entries))

    @property
    def declared_names(self) -> list[str]:
        """The keys of `files` that the spec lists under `data_files`."""
        names = self._get_stored_names()
        return [names[path] for path in self._declared_paths]

    @property
    def reads_own_directory(self) -> bool:
        """Whether a local module uses its `__file__`."""
        return any(b"__file__" in source for _, _, source in self._sources)

    def get_data_names(self) -> dict[Path, str]:
        """Return the path in a run directory of each data file and env file, by the path from which it is read."""
        names = self._get_stored_names()
        return {path: f"{CODE_DIRECTORY}/{names[path]}" for path in self._data} | self.env_files.get_copy_names()

    def _get_stored_names(self) -> dict[Path, str]:
        """Return the key in `files` of each file. With data, the directory layout is kept, so relative paths hold."""
        if not self._data:
            return {path: path.relative_to(root).as_posix() for root, path, _ in self._sources}
        roots = [root for root, _, _ in self._sources]
        base = Path(os.path.commonpath([*roots, data_files.find_common_directory(self._data)]))
        paths = [*(path for _, path, _ in self._sources), *self._data]
        return {path: path.relative_to(base).as_posix() for path in paths}

    def load(self, name: str, node: Node) -> ModuleType:
        """Return the module for `name`: a module name, or a file path relative to the spec file of `node`.

        Each is read once, so editing or removing a file during a run has no effect. Raise `SpecError` on failure.
        """
        key = (name, node.location.directory)
        if key not in self._modules:
            loaded = self._import_module(name, node)
            self._register_module(name, loaded, node)
            self._modules[key] = loaded.module
        return self._modules[key]

    def _import_module(self, name: str, node: Node) -> _LoadedModule:
        directories = [node.location.directory, node.location.directory / CODE_DIRECTORY]
        if not name.endswith(".py"):
            # A run may store the module of `env.id` in a subdirectory of `code/`.
            directories += [root for root, path, _ in self._sources if path == root / f"{name}.py"]
        path = _find_local_module(name, directories)
        if not self.trusted and (path is not None or name not in _ALWAYS_TRUSTED_MODULES):
            raise node.make_error(
                f"this run would execute the Python code '{name}', and you did not train it or it has changed since. "
                "If you trust it, pass --trust (from Python, trust=True)"
            )
        if path is None and name.endswith(".py"):
            raise node.make_error(f"there is no file '{name}' in {node.location.directory}")
        try:
            if path is None:
                return _LoadedModule(importlib.import_module(name), {}, {}, {})
            spec_strings = [item.value for item in self._spec.tree.iterate_scalars() if isinstance(item.value, str)]
            return _load_file(self._spec.relocate_path(path), spec_strings)
        except Exception as error:
            message = f"importing '{name}' failed: {describe_exception(error)}"
            raise SpecError(message, _get_error_location(error, node)) from error

    def _register_module(self, name: str, loaded: _LoadedModule, node: Node) -> None:
        entry = next(iter(loaded.sources), name)
        if isinstance(entry, Path):
            root = _get_import_root(entry)
            known_sources = {path.relative_to(known_root): source for known_root, path, source in self._sources}
            for path, source in loaded.sources.items():
                relative_path = path.relative_to(root)
                if known_sources.get(relative_path, source) != source:
                    raise node.make_error(f"two different files named '{relative_path}' are imported; rename one")
                self._sources.append((root, path, source))
        self._entries.append(entry)
        self._data = loaded.data | self._data
        for class_name, cls in inspect.getmembers(loaded.module, inspect.isclass):
            if not class_name.startswith("_"):
                self.classes[class_name] = cls


def _find_local_module(name: str, directories: list[Path]) -> Path | None:
    """Return the file that `name` refers to in the first of `directories` that has one, or None."""
    stem = name.replace(".", "/")
    relative_paths = [name] if name.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
    for directory in directories:
        for relative_path in relative_paths:
            path = directory / relative_path
            if path.is_file():
                return path.resolve()
    return None


def _get_import_root(path: Path) -> Path:
    return path.parents[1] if path.name == "__init__.py" else path.parent


def _load_file(path: Path, spec_strings: Collection[str]) -> _LoadedModule:
    """Execute the file at `path`, unless it, its local imports, data and variables are as when it was last executed.

    The module's name is derived from a hash, so that it shadows no other module.
    """
    import_root = _get_import_root(path)
    source = path.read_bytes()
    module_name = USER_MODULE_PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    cached = _module_cache.get(module_name)
    if cached is not None and _is_unchanged(cached, spec_strings):
        gymnasium.registry.update(cached.env_specs)  # Another copy of the file may have registered the same ids.
        return cached

    # A run's copy of a file registers the envs of the original again.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    registry_before = dict(gymnasium.registry)
    names_before = set(sys.modules)
    module_spec = importlib.util.spec_from_file_location(module_name, path)
    assert module_spec is not None
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[module_name] = module
    try:
        # A global that is drawn at random must be equal in every process that imports the file.
        with _allow_imports_from(import_root), fork_seeded_rng(*SETUP_SEED_KEY):
            # The loader is bypassed because its bytecode cache misses an edit made within the same second.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        local_paths = _unload_local_modules(sys.modules.keys() - names_before, module_name, import_root)
    sources = {file: file.read_bytes() for file in [path, *local_paths]}
    data = data_files.read_named_files(sources, spec_strings)
    env_specs = {key: value for key, value in gymnasium.registry.items() if registry_before.get(key) is not value}
    _module_cache[module_name] = _LoadedModule(module, sources, data, env_specs, _digest_variables(module))
    return _module_cache[module_name]


def _is_unchanged(loaded: _LoadedModule, spec_strings: Collection[str]) -> bool:
    are_sources_unchanged = all(path.is_file() and path.read_bytes() == data for path, data in loaded.sources.items())
    is_data_unchanged = (
        are_sources_unchanged and data_files.read_named_files(loaded.sources, spec_strings) == loaded.data
    )
    return is_data_unchanged and _digest_variables(loaded.module) == loaded.variable_digest


def _digest_variables(module: ModuleType) -> Digest:
    classes = [cls for _, cls in inspect.getmembers(module, inspect.isclass) if not issubclass(cls, gymnasium.Env)]
    return compute_digest({name: variable.get() for name, variable in find_shared_variables(classes).items()})


@contextlib.contextmanager
def _allow_imports_from(directory: Path) -> Iterator[None]:
    """Add `directory` to `sys.path`, and write no bytecode, which the fingerprint of a run would not cover."""
    dont_write_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    sys.path.append(str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(directory))
        sys.dont_write_bytecode = dont_write_bytecode


def _unload_local_modules(new_names: set[str], importer_name: str, import_root: Path) -> list[Path]:
    """Remove from `sys.modules` those of `new_names` that came from `import_root`, and return their files.

    Another spec may have a different local module with the same name.
    """
    paths = []
    for name in sorted(new_names - {importer_name}):
        # Built-in modules and namespace packages have no file.
        path = Path(getattr(sys.modules[name], "__file__", None) or "/")
        top_level_names = (name.partition(".")[0], f"{name}.py")
        is_local = path.is_relative_to(import_root) and path.relative_to(import_root).parts[0] in top_level_names
        if is_local or name.startswith(importer_name):
            paths.append(path)
            del sys.modules[name]
    return paths


def _get_error_location(error: BaseException, import_node: Node) -> str:
    if user_location := find_user_frame(error):
        return f"{user_location}, imported from {import_node.location}"
    return str(import_node.location)
