import pytest
import torch

from rllib_trpe.optim.exact import exact_on


def switches():
    cudnn = torch.backends.cudnn
    return torch.are_deterministic_algorithms_enabled(), cudnn.deterministic, cudnn.allow_tf32


def test_it_sets_torchs_switches_for_a_gpu_alone_and_puts_them_back():
    before, inside = switches(), []
    with exact_on(torch.device("cpu")):
        assert switches() == before
    with pytest.raises(ZeroDivisionError), exact_on(torch.device("cuda")):
        inside.append(switches()) or 1 / 0
    assert inside == [(True, True, False)]
    assert switches() == before
