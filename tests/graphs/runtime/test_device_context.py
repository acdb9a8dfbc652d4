import numpy as np
import pytest
import torch

from graphs.runtime.device_context import CPU, bind_device, use_device


def test_bind_device_returns_same_function_for_cpu():
    assert bind_device(print, CPU) is print


def test_mixed_devices_fail_outside_use_device(gpu):
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=gpu.device) + torch.ones(2)


def test_use_device_keeps_array_and_tensor_synchronized(gpu):
    with use_device(gpu.device):
        tensor = torch.zeros(2)
        array = tensor.numpy()
        array[0] = 1
        tensor.add_(2)
        assert array.tolist() == [3, 2]
        array[1] = 7
    assert tensor.device == gpu.device
    assert tensor.tolist() == [3, 7]


def test_use_device_modifies_cpu_tensor_in_place(gpu):
    array = np.zeros(3, np.float32)
    with use_device(gpu.device):
        tensor = torch.from_numpy(array)
        tensor += torch.ones(3)
        tensor[torch.tensor([0])] = torch.tensor([5.0])
        torch.add(tensor, torch.ones(3), out=tensor)
    assert array.tolist() == [6, 2, 2]


def test_use_device_differentiates_cpu_tensor(gpu):
    weight = torch.tensor([2.0], requires_grad=True)
    with use_device(gpu.device):
        loss = torch.cat([weight, torch.ones(1)]).square().sum()
        (gradient,) = torch.autograd.grad(loss, [weight])
    assert loss.device == gpu.device
    assert gradient.tolist() == [4]
