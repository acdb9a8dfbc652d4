"""Validation of a sweep's arguments, before any directory or process is created."""

import socket
from pathlib import Path

import pytest

from graphs.cli import main

SWEEP_ARGV = ["sweep", "sac_pendulum", "--seeds", "2"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--grid", "params.gama=0.9,0.8"], "did you mean 'gamma'?"),
        (["--grid", "params.gamma="], "at least one value"),
        (["--grid", "params.gamma=0.9,1.5"], "'gamma' must be <= 1"),
        (["--grid", "run.seed=1,2"], "use --seeds"),
        (["--seeds", "1e9"], "at most 10,000 runs"),
        (["--address", "nonsense"], "not HOST:PORT"),
    ],
)
def test_sweep_rejects_invalid_option_before_starting(options, expected, capsys):
    assert main([*SWEEP_ARGV, *options]) == 2
    assert expected in capsys.readouterr().err
    assert list(Path().iterdir()) == []


def test_sweep_rejects_unreachable_address_before_starting(capsys):
    # The socket is bound but not listening, so its port refuses connections.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        _, port = bound_socket.getsockname()
        assert main([*SWEEP_ARGV, "--address", f"127.0.0.1:{port}"]) == 2
    assert "cannot reach a Ray cluster" in capsys.readouterr().err
    assert list(Path().iterdir()) == []
