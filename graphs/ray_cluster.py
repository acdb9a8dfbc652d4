"""Connecting to Ray: the user's cluster, or a private one that listens only on loopback."""

import contextlib
import importlib.util
import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from graphs.errors import SpecError, describe_exception

_SOURCE_ROOT = Path(__file__).resolve().parents[1]
_CONNECT_TIMEOUT_SECONDS = 3
_MAX_TEMPORARY_ROOT_BYTES = 27
"""A Unix socket's path has at most 103 bytes on macOS and 107 on Linux, and Ray's are 76 longer than this root."""
_SHORT_TEMPORARY_ROOT = "/tmp"
_HOME_VARIABLE = "USERPROFILE" if sys.platform == "win32" else "HOME"


def require_ray(address: str | None = None) -> None:
    """Raise `SpecError` if Ray is not installed or `address` is unreachable, which Ray would retry for minutes."""
    if not importlib.util.find_spec("ray"):
        raise SpecError(
            "this needs the extra 'ray'; in a clone run pip install \".[ray]\", or anywhere pip install ray"
        )
    if address in (None, "auto"):
        return
    try:
        url = urlsplit(f"//{address}")
        if "://" in str(address) or not url.hostname or not url.port:
            raise ValueError("the address is not HOST:PORT")
        socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        hint = "pass the head node's HOST:PORT, on a machine that has joined it with `ray start --address HOST:PORT`"
        raise SpecError(f"cannot reach a Ray cluster ({error}); {hint}", f"--address {address}") from None


def prepare_private_environment(home_directory: Path) -> dict[str, str]:
    """Return the environment variables under which Ray listens only on loopback, and makes no outbound request.

    `home_directory` is a temporary directory. It receives a configuration file, and is `HOME` for Ray's processes.
    """
    # Even with usage reports off, Ray queries cloud metadata services for its provider unless this file names one.
    (home_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n", encoding="utf-8")
    return {
        _HOME_VARIABLE: str(home_directory),
        "PYTHONUSERBASE": site.getuserbase(),  # Otherwise `HOME` locates the packages of `pip install --user`.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Otherwise Ray probes an external address to find its own.
        # The machine's other users can connect to loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextlib.contextmanager
def connect_to_ray(address: str | None = None, gpu_count: int = 0) -> Iterator[Any]:
    """Yield the module `ray`, connected to the cluster at `address`, or else to a private one with `gpu_count` GPUs.

    If the caller has already initialized Ray, that connection is used, and stays open afterward.
    """
    require_ray(address)
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
        return
    with contextlib.ExitStack() as stack:
        if address is None:
            init_variables, options = _configure_private_cluster(stack, gpu_count)
        else:
            init_variables = {}
            # The packages are uploaded, so that the workers run the same version as the driver.
            options = {"runtime_env": {"py_modules": [str(_SOURCE_ROOT / name) for name in ("components", "graphs")]}}
        # Ray reads its network settings on import, so this must follow their configuration.
        import ray

        stack.callback(ray.shutdown)
        try:
            with _override_environment(init_variables):
                ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, RuntimeError, ValueError) as error:
            location = f"--address {address}" if address else None
            raise SpecError(f"cannot start or join Ray: {describe_exception(error)}", location) from None
        yield ray


def _configure_private_cluster(stack: contextlib.ExitStack, gpu_count: int) -> tuple[dict[str, str], dict[str, Any]]:
    """Apply a private cluster's settings until `stack` exits. Returns the variables and options for `ray.init`."""
    if "ray" in sys.modules and sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise SpecError("Ray has been imported with its network settings; call ray.init yourself, or import it later")
    is_root_too_long = hasattr(socket, "AF_UNIX") and len(tempfile.gettempdirb()) > _MAX_TEMPORARY_ROOT_BYTES
    temporary_root = _SHORT_TEMPORARY_ROOT if is_root_too_long else None
    temporary_directory = tempfile.TemporaryDirectory(dir=temporary_root, ignore_cleanup_errors=True)
    temporary_home = Path(stack.enter_context(temporary_directory))
    init_variables = prepare_private_environment(temporary_home)
    # Only the processes that `ray.init` starts need the temporary `HOME`. The driver and tasks keep the user's.
    driver_variables = {name: value for name, value in init_variables.items() if name != _HOME_VARIABLE}
    stack.enter_context(_override_environment(driver_variables))
    python_path = os.pathsep.join([str(_SOURCE_ROOT), *filter(None, sys.path)])
    options = {
        "include_dashboard": False,
        "num_gpus": gpu_count,
        "resources": {"TPU": 0},
        "_temp_dir": str(temporary_home),
        "runtime_env": {"env_vars": {_HOME_VARIABLE: str(Path.home()), "PYTHONPATH": python_path}},
    }
    return init_variables, options


@contextlib.contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name)
            else:
                os.environ[name] = value
