"""Saving and restoring the state of components and envs as JSON and raw bytes.

Built-in components declare their state. That of users' components and of envs is found by reflection, so they need no
save code. Unlike a pickle, the data is restored into objects that the spec has already constructed, and can name only
the classes and functions that `NameResolver` allows.
"""

from components.serialization.deserializer import Deserializer
from components.serialization.initial_state import InitialState
from components.serialization.restoration import load_weights, restore_components
from components.serialization.serializer import Serializer
from components.serialization.snapshot import Snapshot
from components.serialization.state import SerializedState, StateError

__all__ = [
    "Deserializer",
    "InitialState",
    "SerializedState",
    "Serializer",
    "Snapshot",
    "StateError",
    "load_weights",
    "restore_components",
]
