"""Small specs over the counter env, each for testing one feature."""

from pathlib import Path

STUB_COMPONENTS = str(Path(__file__).with_name("stub_components.py"))


def make_counter_spec(act=("return obs",), events=None, env=None, **sections):
    """`act` is the steps of the event that chooses the action."""
    return {
        "imports": [STUB_COMPONENTS],
        "env": {"id": "Counter-v0", **(env or {})},
        "run": {"steps": 12, "eval_episodes": 0},
        "events": {"choose": {"at": "act", "do": list(act)}, **(events or {})},
        **sections,
    }


def make_event(trigger, *steps, **keys):
    return {"at": trigger, "do": list(steps), **keys}


def make_components(**entries):
    return {name: {"type": entry} if isinstance(entry, str) else entry for name, entry in entries.items()}
