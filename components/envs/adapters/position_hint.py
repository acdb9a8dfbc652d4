"""How to make an env report its position."""


def get_position_hint(env_id: str) -> str:
    """Return the hint for the env `env_id`, whose observation does not include x and y."""
    if env_id.startswith("skillwire/Robot-"):
        return (
            "To let the robot travel, add a free joint (<freejoint/>) to its root body, or slide joints along x or y; "
            "for a fixed robot, list the dimensions here"
        )
    return (
        "For a MuJoCo env, set 'env.kwargs.exclude_current_positions_from_observation' to false; "
        "for another, list the dimensions here"
    )
