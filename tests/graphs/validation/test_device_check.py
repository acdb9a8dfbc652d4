from unittest import mock

import pytest

import graphs
import runner
from graphs.training.train import check_device, check_spec
from tests.helpers import get_spec_error_message, train


@pytest.mark.parametrize("eager", [False, True])
def test_missing_gpu_is_rejected_before_run_directory_is_created(tmp_path, eager):
    with pytest.raises(graphs.SpecError, match="cannot use 'cuda:99'.*set run.device to cpu"):
        train(out="run", eager=eager, run__device="cuda:99")
    assert not (tmp_path / "run").exists()


def test_check_rejects_missing_gpu(capsys):
    assert runner.main(["check", "sac_pendulum", "--set", "run.device=cuda:99"]) != 0
    assert "cannot use 'cuda:99'" in capsys.readouterr().err


def test_invalid_device_name_is_rejected():
    message = get_spec_error_message("sac_pendulum", ["run.device=gpu"])
    assert "must be cpu, cuda, or one GPU such as cuda:1, not 'gpu'" in message


@pytest.mark.parametrize(
    ("byte_count", "expected_message"),
    [(10**7, r"off_policy.yaml:\d+.*a replay of 1,000,000 steps.*'capacity'"), (10**3, "training these networks")],
)
def test_graph_too_large_for_device_is_rejected(gpu, byte_count, expected_message):
    validated = check_spec("sac_pendulum", {"run.device": "cuda"})
    assert check_device(validated) == gpu.device
    with (
        mock.patch("components.memory_limits.get_device_memory", return_value=byte_count),
        pytest.raises(graphs.SpecError, match=f"(?s){expected_message}"),
    ):
        check_device(validated)
