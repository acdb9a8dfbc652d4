"""Sampling the transitions of one hierarchy level from a replay that records every level at every env step."""

import attrs

from components.base import component, unit_interval, validate_range
from components.batches import Span, SpanAttempts
from components.memories.arrays import (
    Array,
    find_true_indices,
    gather_tensors,
    get_minimum,
    get_namespace,
    keep_true_prefix,
    make_range,
    to_tensors,
)
from components.memories.sampler import Sampler
from components.memories.storage import to_indices
from components.trees import Tree


@component
class Spans(Sampler[Span]):
    """Samples spans: the env steps from one action of a hierarchy level to its next.

    The replay must store `obs`, `reward`, `next_obs`, and each level's state under the level's name. A span has the
    `obs`, `target`, `action` and `testing` of its first step; `reward`, `next_obs` and `valid` as
    `[batch, longest, ...]`, padded with the last step; and `terminated`. With `below`, it also has the lower level's
    attempts: their `obs`, `action`, `next_obs` and `valid`, their `target`, and `spent` if all attempts were used.
    """

    level: str
    """The name of the field that stores the level's state."""
    longest: int = attrs.field(default=1, validator=validate_range(10_000))
    """The maximum number of env steps in a span."""
    below: str | None = None
    """The name of the lower level whose attempts to return."""
    below_attempts: int = attrs.field(default=1, validator=validate_range(10_000))
    """The maximum number of actions that the lower level selects in a span."""
    lookahead: int | None = attrs.field(default=None, validator=validate_range(100_000))
    """Also return `future_obs`: the last observation of this or a later span with this goal, within this many steps."""
    final_share: float = attrs.field(default=1 / 3, validator=unit_interval)
    """The probability of taking `future_obs` from the last such span instead of a uniformly sampled one."""

    def cut(self, slot: Array, start: Array) -> Span:
        """Gather the spans that begin at the env indices `slot` and the time steps `start`, both `[batch]`."""
        replay = self.of
        level_state = replay.field(self.level)
        rows, valid = replay.runs(slot, start, self.longest, lambda rows: level_state["chose"][rows[:, 1:]])
        first_step_fields = {
            "obs": replay.field("obs"),
            "target": level_state["target"],
            "action": level_state["choice"],
            "testing": level_state["testing"],
        }
        span: Span = gather_tensors(first_step_fields, rows[:, 0]) | replay.gather(rows, ("reward", "next_obs"))
        span["valid"] = to_tensors(valid)
        span["terminated"] = gather_tensors(replay.terminated, rows[:, -1])
        if self.below:
            span["below"] = self._gather_attempts(self.below, rows, valid)
        if self.lookahead:
            span["future_obs"] = self._gather_next_obs(self._sample_future_rows(slot, start, self.lookahead))
        return span

    def containing(self, slot: Array, time: Array) -> Array:
        """Return the start step of the span that contains each env index `slot` and time step `time`.

        The result is -1 where that start has been evicted.
        """
        slot, time = to_indices(self.of, slot), to_indices(self.of, time)
        oldest_step, _ = self.of.step_bounds
        earlier_steps = time[:, None] - make_range(self.longest, time)
        rows = self.of.rows(slot[:, None], earlier_steps)
        is_start = self._get_level_flags("chose")[rows] & (earlier_steps >= oldest_step)
        lags = keep_true_prefix(~is_start).sum(1)
        return get_namespace(time).where(lags < self.longest, time - lags, -1)

    @property
    def _max_start_interval(self) -> int:
        return self.longest

    def _can_start(self, rows: Array | slice) -> Array:
        return super()._can_start(rows) & self._get_level_flags("chose")[rows]

    def _describe_invalid_starts(self, record_count: int) -> str:
        return (
            f"none of the {record_count:,} stored steps has `{self.level}.chose` set. "
            "Set the state field `chose` to true on each step where the level selects an action"
        )

    def _get_level_flags(self, name: str) -> Array:
        """Return the boolean state field `name` of this level, indexed by replay row."""
        return self.of.field(self.level)[name]

    def _gather_next_obs(self, rows: Array) -> Tree:
        return to_tensors(self.of.take("next_obs", rows))

    def _gather_attempts(self, lower_level: str, rows: Array, valid: Array) -> SpanAttempts:
        """Gather the attempts of `lower_level` in the spans with `rows` and `valid`, both `[batch, longest]`."""
        lower_state = self.of.field(lower_level)
        is_start = lower_state["chose"][rows] & valid
        attempt_counts = is_start.sum(1)
        # `ranks`, `[batch, below_attempts]`, counts the attempts of all spans in sequence, and pads each span with its
        # last attempt.
        attempt_indices = make_range(self.below_attempts, rows)
        span_offsets = attempt_counts.cumsum(0) - attempt_counts
        ranks = get_minimum(attempt_indices, attempt_counts[:, None] - 1) + span_offsets[:, None]
        first_rows = rows.ravel()[find_true_indices(is_start, ranks)]
        last_rows = rows.ravel()[find_true_indices(_mark_segment_ends(is_start, valid), ranks)]
        return {
            "obs": gather_tensors(self.of.field("obs"), first_rows),
            "action": gather_tensors(lower_state["choice"], first_rows),
            "next_obs": self._gather_next_obs(last_rows),
            "valid": to_tensors(attempt_indices < attempt_counts[:, None]),
            "target": gather_tensors(lower_state["target"], rows[:, 0]),
            "spent": to_tensors(attempt_counts >= self.below_attempts),
        }

    def _sample_future_rows(self, env_indices: Array, start_steps: Array, lookahead: int) -> Array:
        """Sample the last row of a span that has the same goal and ends within `lookahead` steps of each start."""
        has_new_goal = self._get_level_flags("renewed")
        rows, valid = self.of.runs(env_indices, start_steps, lookahead, lambda rows: has_new_goal[rows[:, 1:]])
        is_end = _mark_segment_ends(self._get_level_flags("chose")[rows], valid)
        span_counts = is_end.sum(1)
        rng = self._get_rng()
        uses_final_span = rng.random(len(rows)) < self.final_share
        span_indices = get_namespace(rows).where(uses_final_span, span_counts - 1, rng.integers(span_counts))
        sample_offsets = span_counts.cumsum(0) - span_counts
        return rows.ravel()[find_true_indices(is_end, sample_offsets + span_indices)]


def _mark_segment_ends(is_start: Array, valid: Array) -> Array:
    """Return a mask of the last valid step of each segment that `is_start` begins. All masks are `[batch, time]`."""
    precedes_boundary = is_start[:, 1:] | ~valid[:, 1:]
    return valid & get_namespace(valid).hstack([precedes_boundary, valid[:, -1:]])
