import os
import sys
from unittest import mock

import pytest
import torch

from graphs import RunError
from graphs.backends import inductor_patches, tiers
from graphs.backends.inductor_patches import brgemm


@pytest.fixture(autouse=True)
def _simulate_tested_platform(monkeypatch):
    monkeypatch.delenv(tiers.TIER_VARIABLE, raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(torch, "__version__", "2.16.1+cpu")


@pytest.mark.parametrize(
    ("platform", "torch_version", "expected_tier"),
    [
        ("linux", "2.16.1+cpu", "tuned"),
        ("linux", "2.99.0", "portable"),
        ("linux", "2.160.0", "portable"),
        ("darwin", "2.16.0", "portable"),
        ("win32", "2.16.0", "portable"),
    ],
)
def test_get_tier_is_tuned_only_where_tested(monkeypatch, platform, torch_version, expected_tier):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(torch, "__version__", torch_version)
    assert tiers.get_tier() == expected_tier


def test_get_tier_rejects_unknown_name(monkeypatch):
    monkeypatch.setenv(tiers.TIER_VARIABLE, "fast")
    with pytest.raises(RunError, match="SKILLWIRE_TIER is 'fast'; set it to 'tuned' or 'portable'"):
        tiers.get_tier()


def test_is_tuned_on_requires_listed_version():
    assert tiers.is_tuned_on(["2.11", "2.16"])
    assert not tiers.is_tuned_on(["2.11"])


def test_use_tier_disables_private_interfaces_until_exit():
    with tiers.use_tier("portable"):
        assert not tiers.is_tuned_on(["2.16"])
        assert not brgemm.is_available()
    assert tiers.TIER_VARIABLE not in os.environ
    assert tiers.get_tier() == "tuned"


@pytest.mark.parametrize(("torch_version", "is_applied"), [("2.16.0", True), ("2.99.0", False)])
def test_apply_patches_skips_patch_on_untested_version(monkeypatch, torch_version, is_applied):
    apply = mock.MagicMock()
    patch_type = inductor_patches.Patch
    monkeypatch.setattr(inductor_patches, "Patch", lambda _, versions: patch_type(apply, versions))
    monkeypatch.setattr(tiers, "TUNED_TORCH_VERSIONS", ("2.16", "2.99"))
    monkeypatch.setattr(torch, "__version__", torch_version)
    with inductor_patches.apply_patches({}, mock.Mock()):
        assert apply.called == is_applied
