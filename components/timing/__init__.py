"""Periodic triggers for the conditional steps of a flow."""

from components.timing.timers import EveryFewCalls, Timer

__all__ = ["EveryFewCalls", "Timer"]
