"""Checking that the rewards with which hindsight relabels steps are those that real steps give."""

import numpy as np

_RELATIVE_TOLERANCE = 1e-3  # Goals and rewards are stored in float32.
_MAX_T_STATISTIC = 8
_MIN_VARYING_ERROR_COUNT = 30
_MIN_CONSTANT_ERROR_COUNT = 5


def require_consistent_rewards(stored: np.ndarray, computed: np.ndarray) -> None:
    """Raise `ValueError` if the `stored` rewards differ systematically from the `computed` ones, both `[steps]`.

    Zero-mean noise is accepted, since it leaves the expected rewards equal.
    """
    tolerance = _RELATIVE_TOLERANCE * np.abs(computed).max(initial=0)
    is_mismatch = np.abs(stored - computed) > tolerance
    stored = stored[is_mismatch]
    computed = computed[is_mismatch]
    errors = stored - computed
    # The second test detects a scale factor on rewards whose mean is 0.
    if _is_biased(errors) or _is_biased(errors * np.sign(computed)):
        raise ValueError(
            f"the stored rewards differ from the env's compute_reward on {len(errors):,} of {len(is_mismatch):,} "
            f"steps, such as {stored[0]:.6g} instead of {computed[0]:.6g}, so relabeled and real steps would have "
            "different rewards. Remove any wrapper that changes rewards or goals or repeats actions, or define "
            "compute_reward to return the reward of `step`, with goal-independent terms passed in `info`"
        )


def _is_biased(errors: np.ndarray) -> bool:
    """Return whether the mean of `errors` differs significantly from 0."""
    if len(errors) < _MIN_CONSTANT_ERROR_COUNT:
        return False
    if len(errors) < _MIN_VARYING_ERROR_COUNT:
        return bool(np.ptp(errors) < _RELATIVE_TOLERANCE * abs(errors.mean()))
    return bool(abs(errors.mean()) > _MAX_T_STATISTIC * errors.std() / np.sqrt(len(errors)))
