"""Scheduling events in proportion to env steps."""

import copy
from collections.abc import Sequence
from fractions import Fraction

from components.protocols import DataSource
from graphs.spec.settings import ClockSettings


class UpdateScheduler:
    """Counts how often one event must run, from `start_step` on and once all its `data_sources` are ready.

    It uses integer arithmetic, so that no run of the event is lost to rounding however long training is.
    """

    def __init__(self, settings: ClockSettings, start_step: int = 0, data_sources: Sequence[DataSource] = ()) -> None:
        self._interval = settings.every
        self._data_sources = data_sources
        self._start_step = max(settings.after, start_step)
        if settings.rate is None:
            rate = Fraction(1, settings.every or settings.per)
        else:
            rate = Fraction(str(settings.rate)) / settings.per
        self._rate_numerator, self._rate_denominator = rate.as_integer_ratio()
        self.fired_count = 0
        self.last_fired_step = 0
        """It counts from the scheduler's own start."""

    def is_first_run_due(self, step: int) -> bool:
        """Return whether `consume_pending_count(step)` would run the event for the first time."""
        return step > self._start_step and not self.fired_count and copy.copy(self).consume_pending_count(step) > 0

    def consume_pending_count(self, step: int) -> int:
        """Return how many times to run the event now that `step` env steps have been taken, and count those as run."""
        elapsed_steps = step - self._start_step
        if self._interval:
            elapsed_steps -= elapsed_steps % self._interval
        if elapsed_steps <= self.last_fired_step:
            return 0
        pending_count = elapsed_steps * self._rate_numerator // self._rate_denominator - self.fired_count
        if pending_count and not all(source.ready for source in self._data_sources):
            return 0
        self.fired_count += pending_count
        self.last_fired_step = elapsed_steps
        return pending_count
