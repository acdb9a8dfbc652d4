"""Encoding NumPy arrays as chunks of bytes, and the states of random number generators as plain values."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from components.serialization.state import Node

_CHUNK_BYTES = 2**20


def get_base_array(array: np.ndarray) -> np.ndarray:
    """Return the array of which `array` is a view, or `array` itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def describe_array(array: np.ndarray) -> Node:
    """Return the `dtype` and `shape` keys of a node."""
    return {"dtype": np.lib.format.dtype_to_descr(array.dtype), "shape": list(array.shape)}


def parse_dtype(node: Node) -> np.dtype:
    """Return the dtype of a node. Raise `ValueError` for an object dtype, whose bytes would be read as pointers."""
    description = node["dtype"]
    dtype = np.dtype(description if isinstance(description, str) else [tuple(field) for field in description])
    if dtype.hasobject:
        raise ValueError("an array of objects cannot be read from bytes")
    return dtype


def iterate_chunks(array: np.ndarray, order: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the offset and the bytes of each chunk that is not all zero, so a replay's empty part costs nothing."""
    data = array.ravel(order).view(np.uint8)
    for offset in range(0, len(data), _CHUNK_BYTES):
        chunk = data[offset : offset + _CHUNK_BYTES]
        if chunk.max():
            yield offset, chunk


def join_chunks(node: Node, chunks: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a new array with the contents that an `array` node lists."""
    array = np.zeros(node["shape"], parse_dtype(node), node["order"])
    data = array.ravel(node["order"]).view(np.uint8)
    for offset, key in node["chunks"]:
        data[offset : offset + _CHUNK_BYTES] = chunks[key]
    return array


def get_rng_state(rng: Any) -> Any:
    """Return the state of a generator of NumPy, Python or torch."""
    if isinstance(rng, np.random.Generator):
        return rng.bit_generator.state
    if isinstance(rng, np.random.RandomState):
        return rng.get_state(legacy=False)
    return rng.getstate() if isinstance(rng, random.Random) else rng.get_state()


def set_rng_state(rng: Any, state: Any) -> None:
    """Restore the result of `get_rng_state`."""
    if isinstance(rng, np.random.Generator):
        rng.bit_generator.state = state
    elif isinstance(rng, random.Random):
        rng.setstate(state)
    else:
        rng.set_state(state)
