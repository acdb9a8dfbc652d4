import torch
from gymnasium import spaces
from torch import nn

from components.networks import MLP


def test_mlp_layers_follow_options():
    mlp = MLP(input=spaces.Discrete(3), size=2, hidden=[5], activation="tanh", layer_norm=True)
    assert [type(layer) for layer in mlp.layers] == [nn.Linear, nn.LayerNorm, nn.Tanh, nn.Linear]
    assert mlp.layers[0].out_features == 5


def test_mlp_preserves_leading_axes():
    mlp = MLP(input=spaces.Discrete(3), size=2, hidden=[5])
    assert mlp(torch.zeros(4, 6, dtype=torch.int64)).shape == (4, 6, 2)
