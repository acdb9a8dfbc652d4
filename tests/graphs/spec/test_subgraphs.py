"""Inlining sub-graphs."""

from graphs.spec.loader import load_spec


def test_subgraph_entry_merges_into_nested_component():
    spec = load_spec("sac_pendulum", ["components.learner.critic={layer_norm: true, hidden: $hidden}"])
    critic = spec.tree.to_plain()["components"]["learner"]["use"]["components"]["critic"]
    assert critic["layer_norm"] is True
    assert critic["ensemble"] == 2
    assert critic["hidden"] == "$parent.hidden"
