"""Eager execution of lowered events."""
