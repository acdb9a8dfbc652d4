"""Resolving `extends`."""

import pytest

from graphs import SpecError
from graphs.spec.loader import load_spec


def test_extends_finds_shipped_spec_with_same_file_name(write):
    path = write("sac_pendulum.yaml", "extends: sac_pendulum.yaml\nrun: {seed: 7}")
    assert load_spec(path).run.seed == 7


def test_extends_rejects_cycle(write):
    write("b.yaml", "extends: a.yaml")
    with pytest.raises(SpecError, match="a.yaml -> b.yaml -> a.yaml"):
        load_spec(write("a.yaml", "extends: b.yaml"))
