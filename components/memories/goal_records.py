"""Reading and checking the goals of stored records, for hindsight replay."""

from components.memories.arrays import Array, get_namespace, to_array
from components.memories.episodes import Episodes
from components.memories.goal_reward import GoalRewardFunction, Info
from components.memories.reward_consistency import require_consistent_rewards
from components.memories.storage import Storage
from components.trees import Tree, list_leaves, map_tree, zip_leaves

# The env's function may take one step at a time, so its cost must not grow with the number of envs.
_MAX_CHECKED_RECORDS = 8192


def validate_goal_observation(obs: Tree) -> None:
    """Raise a `ValueError` unless `obs` has an achieved goal that can replace its desired goal."""
    if not isinstance(obs, dict) or not {"achieved_goal", "desired_goal"} <= obs.keys():
        raise ValueError("hindsight needs a Dict observation with 'achieved_goal' and 'desired_goal'")
    achieved_shapes = [list(array.shape[1:]) for array in list_leaves(obs["achieved_goal"])]
    desired_shapes = [list(array.shape[1:]) for array in list_leaves(obs["desired_goal"])]
    if achieved_shapes != desired_shapes:
        raise ValueError(
            f"'achieved_goal' and 'desired_goal' must have the same shapes, got {achieved_shapes} and {desired_shapes}"
        )


def get_info(storage: Storage, rows: Array) -> Info:
    """Return the stored infos of `rows`, which are empty if there is no field `info`."""
    return storage.take("info", rows) if "info" in storage.fields else {}


def get_original_goals(storage: Storage, rows: Array) -> tuple[Tree, Tree, Info]:
    """Return the stored achieved goals, desired goals and infos of `rows`."""
    achieved_goals = storage.take("next_obs", rows, "achieved_goal")
    desired_goals = storage.take("obs", rows, "desired_goal")
    return achieved_goals, desired_goals, get_info(storage, rows)


def detect_goal_changes(storage: Storage, goal_reward: GoalRewardFunction, episodes: Episodes) -> Array:
    """Return whether each episode's initial state gets a lower reward than its final state, which is the goal."""
    first_rows = storage.rows(episodes.env_indices, episodes.first_steps)
    last_rows = storage.rows(episodes.env_indices, episodes.last_steps)
    xp = get_namespace(last_rows)

    def concatenate(left: Tree, right: Tree) -> Tree:
        return map_tree(lambda *arrays: xp.concat(arrays), left, right)

    # Evaluate both states in one batch.
    initial_goals = storage.take("obs", first_rows, "achieved_goal")
    final_goals = storage.take("next_obs", last_rows, "achieved_goal")
    info = get_info(storage, concatenate(last_rows, last_rows))
    rewards, _ = goal_reward(concatenate(initial_goals, final_goals), concatenate(final_goals, final_goals), info)
    return rewards[: len(last_rows)] < rewards[len(last_rows) :]


def check_stored_rewards(storage: Storage, goal_reward: GoalRewardFunction, steps: range) -> None:
    """Raise a `ValueError` if the stored rewards at `steps` differ from those of `goal_reward`. This synchronizes."""
    rows = storage.rows_at(steps)[:_MAX_CHECKED_RECORDS]
    is_comparable = ~storage.discarded[rows]
    # If the goal changes during a step, the reward may refer to either goal.
    goals = storage.take("obs", rows, "desired_goal")
    for goal, next_goal in zip_leaves(goals, storage.take("next_obs", rows, "desired_goal")):
        is_comparable &= (goal == next_goal).reshape(len(rows), -1).all(1)
    rows = rows[is_comparable]
    if len(rows):
        computed_rewards = goal_reward.compute_rewards(*get_original_goals(storage, rows))
        require_consistent_rewards(to_array(storage.take("reward", rows)), computed_rewards)
