"""The built-in envs. Importing this package registers them with Gymnasium as `skillwire/NAME-v0`."""

from typing import Any

import gymnasium

from components.envs.adapters import robotics
from components.envs.navigation import Navigation

__all__ = ["Navigation"]


def _register_env(name: str, entry_point: str, batched: str | None, time_limit: int | None, **kwargs: Any) -> None:
    """Register `entry_point` and the vector entry point `batched`, with `kwargs` as their default arguments.

    Each is a `module:Class` in this package.
    """
    gymnasium.register(
        f"skillwire/{name}-v0",
        f"components.envs.{entry_point}",
        vector_entry_point=batched and f"components.envs.{batched}",
        max_episode_steps=time_limit,
        kwargs=kwargs,
    )


robotics.install_joint_type_patch()

_register_env("Point", "point:Point", "point:BatchedPoint", 50)
_register_env("Robot", "robot:Robot", "robot:BatchedRobot", 200)
_register_env("PointMaze", "point_maze:PointMaze", "point_maze:BatchedPointMaze", 150)
_register_env("AntMaze", "ant_maze:AntMaze", "ant_maze:BatchedAntMaze", 500, task="maze")
_register_env("AntPush", "ant_maze:AntMaze", "ant_maze:BatchedAntMaze", 500, task="push")
_register_env("AntFall", "ant_maze:AntMaze", "ant_maze:BatchedAntMaze", 500, task="fall")
# An episode of the stochastic chain almost never reaches 1,000 steps, so the optimal return remains 0.208.
_register_env("StochasticChain", "chains:Chain", "chains:BatchedChain", 1000, slip=0.5)
_register_env("EasyChain", "chains:Chain", "chains:BatchedChain", 50, ends_on_right=True)
_register_env("TrapChain", "chains:Chain", "chains:BatchedChain", 50, ends_on_right=True, swapped=(3, 4))
_register_env("KeyGrid", "grids:KeyGrid", "grids:BatchedKeyGrid", 50)
_register_env("Grid2x2", "grids:GridWorld", "grids:BatchedGridWorld", 50)
_register_env("Grid4x4", "grids:GridWorld", "grids:BatchedGridWorld", 100, rows=("S...", ".H.F", ".W.H", "H..G"))
_register_env("BitFlip", "bit_flip:BitFlip", "bit_flip:BatchedBitFlip", None)
_register_env("Catch", "perception:Catch", "perception:BatchedCatch", None)
_register_env("BlindPendulum", "perception:BlindPendulum", None, 200)
