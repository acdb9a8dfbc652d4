"""Policies, critics, encoders and skill models. They accept unprocessed values of their spaces, in batches."""

from components.networks.covariance import BalancedScale, FixedScale, RunningScale
from components.networks.critics import DiscreteQNetwork, QNetwork, ValueNetwork
from components.networks.discriminators import SkillDiscriminator
from components.networks.dynamics import LinearDynamics, MixtureDynamics, SkillDynamics
from components.networks.embeddings import SkillEmbedding
from components.networks.encoders import ConvEncoder, Encoder
from components.networks.mlp import MLP
from components.networks.policies import DeterministicPolicy, StochasticPolicy
from components.networks.recurrent import RecurrentEncoder
from components.networks.targets import TargetNetwork

__all__ = [
    "MLP",
    "BalancedScale",
    "ConvEncoder",
    "DeterministicPolicy",
    "DiscreteQNetwork",
    "Encoder",
    "FixedScale",
    "LinearDynamics",
    "MixtureDynamics",
    "QNetwork",
    "RecurrentEncoder",
    "RunningScale",
    "SkillDiscriminator",
    "SkillDynamics",
    "SkillEmbedding",
    "StochasticPolicy",
    "TargetNetwork",
    "ValueNetwork",
]
