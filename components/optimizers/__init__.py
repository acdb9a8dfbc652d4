"""Optimizers, written as plain tensor arithmetic so that a whole update compiles into one region."""

from components.optimizers.algorithms import SGD, Adam, AdamW, RMSprop
from components.optimizers.base import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]
