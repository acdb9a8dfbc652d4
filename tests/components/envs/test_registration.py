"""Every built-in env is registered, and follows Gymnasium's API."""

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import components.envs  # noqa: F401 (registers the built-in envs)
from tests.helpers import ROOT

BUILT_IN_ENV_IDS = sorted(env_id for env_id in gymnasium.registry if env_id.startswith("skillwire/"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # The Ant has unbounded observations, and actions of up to 30.
@pytest.mark.parametrize("env_id", BUILT_IN_ENV_IDS)
def test_env_passes_gymnasium_checker(env_id):
    kwargs = {"xml_file": str(ROOT / "specs/robots/tripod.xml")} if "Robot" in env_id else {}
    check_env(gymnasium.make(env_id, **kwargs).unwrapped, skip_render_check=True)
