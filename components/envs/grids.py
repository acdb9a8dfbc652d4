"""Small grid worlds. The observation is the index of the agent's cell, in row-major order from the top left."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium import spaces

from components.envs.tabular import BatchedTabularEnv

UP, RIGHT, DOWN, LEFT = range(4)
_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""The change of row and column, by action."""
_CELL_REWARDS = {"F": -3.0, "H": -5.0, "G": 1.0}
_STEP_REWARD = -0.1


class GridWorld(gymnasium.Env):
    """The grid `rows`, with one character for a cell: the start `S`, a wall `W`, fire `F`, a hole `H` or the goal `G`.

    Any other character is a free cell. The reward is -3 in fire, -5 in a hole, 1 at the goal, and -0.1 elsewhere.
    Holes and the goal are terminal.
    """

    def __init__(self, rows: Sequence[str] = ("SH", ".G")) -> None:
        self.cells = "".join(rows)
        self.width = len(rows[0])
        if any(len(row) != self.width for row in rows) or self.cells.count("S") != 1:
            raise ValueError("'rows' must be strings of equal length that contain exactly one 'S'")
        self.observation_space = spaces.Discrete(len(self.cells))
        self.action_space = spaces.Discrete(len(_OFFSETS))
        self.cell = self.cells.index("S")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.cell = self.cells.index("S")
        return self.cell, {"is_success": False}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        cell_type = self._move_agent(action)
        reward = _CELL_REWARDS.get(cell_type, _STEP_REWARD)
        return self.cell, reward, cell_type in "HG", False, {"is_success": cell_type == "G"}

    def _move_agent(self, action: int) -> str:
        """Move one cell unless a wall or the border blocks it, and return the character of the resulting cell."""
        row, column = divmod(self.cell, self.width)
        row_offset, column_offset = _OFFSETS[action]
        next_column = column + column_offset
        next_cell = (row + row_offset) * self.width + next_column
        is_inside = 0 <= next_column < self.width and 0 <= next_cell < len(self.cells)
        if is_inside and self.cells[next_cell] != "W":
            self.cell = next_cell
        return self.cells[self.cell]


class KeyGrid(GridWorld):
    """The terminal cell `G` gives a reward of 1 after a visit to the key `K`, and 0.1 otherwise.

    The observation does not show whether the key was visited. `step_cost` is subtracted from every reward.
    """

    def __init__(self, rows: Sequence[str] = ("G..", ".S.", "..K"), step_cost: float = 0.0) -> None:
        super().__init__(rows)
        self.step_cost = step_cost
        self.has_key = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        self.has_key = False
        return super().reset(seed=seed)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        cell_type = self._move_agent(action)
        self.has_key |= cell_type == "K"
        terminated = cell_type == "G"
        reward = (1.0 if self.has_key else 0.1) * terminated - self.step_cost
        return self.cell, reward, terminated, False, {"is_success": terminated and self.has_key}


class BatchedGridWorld(BatchedTabularEnv[GridWorld]):
    """A batch of `GridWorld` envs."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(GridWorld, ("cell",), num_envs, **options)


class BatchedKeyGrid(BatchedTabularEnv[KeyGrid]):
    """A batch of `KeyGrid` envs."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(KeyGrid, ("cell", "has_key"), num_envs, **options)
