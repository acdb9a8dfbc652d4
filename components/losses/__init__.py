"""Losses and their targets. Each loss detaches the inputs that it must not train, so a spec need not."""

from components.losses.likelihood import ImportanceWeight, LikelihoodLoss
from components.losses.metra import DirectionLoss, StepConstraint
from components.losses.on_policy import ClippedPolicyLoss, GeneralizedAdvantage, ValueLoss
from components.losses.q_learning import DeterministicPolicyLoss, GreedyValue, LowestValue
from components.losses.returns import FoldSpan, NStepReturns
from components.losses.sac import EntropyTemperature, OverActions, SoftPolicyLoss, SoftValue
from components.losses.sequences import SequenceReturns
from components.losses.td import ReturnRange, TDLoss

__all__ = [
    "ClippedPolicyLoss",
    "DeterministicPolicyLoss",
    "DirectionLoss",
    "EntropyTemperature",
    "FoldSpan",
    "GeneralizedAdvantage",
    "GreedyValue",
    "ImportanceWeight",
    "LikelihoodLoss",
    "LowestValue",
    "NStepReturns",
    "OverActions",
    "ReturnRange",
    "SequenceReturns",
    "SoftPolicyLoss",
    "SoftValue",
    "StepConstraint",
    "TDLoss",
    "ValueLoss",
]
