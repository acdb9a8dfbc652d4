"""Transforms from values of a space to network inputs. Most have an `output_space` and accept any leading axes."""

from components.preprocessors.calibration import ObservationScaler, RewardScaler
from components.preprocessors.encoding import Concatenate, Flatten, OneHot
from components.preprocessors.heading import HeadingFrame
from components.preprocessors.images import Crop, FrameStack, Grayscale, Resize
from components.preprocessors.scaling import ActionScaling, ObservationNormalizer, RewardScaling, RunningNormalizer
from components.preprocessors.selection import GoalGap, Select

__all__ = [
    "ActionScaling",
    "Concatenate",
    "Crop",
    "Flatten",
    "FrameStack",
    "GoalGap",
    "Grayscale",
    "HeadingFrame",
    "ObservationNormalizer",
    "ObservationScaler",
    "OneHot",
    "Resize",
    "RewardScaler",
    "RewardScaling",
    "RunningNormalizer",
    "Select",
]
