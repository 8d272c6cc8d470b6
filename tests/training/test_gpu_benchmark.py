"""`make gpu-check` runs only where there is a card, so its benchmark's arms are tried on CPU."""

import math

import pytest
import torch

from benchmarks import gpu_step

CPU = torch.device("cpu")
GUESSING = math.log(8)
"""The loss of one who knows only that there are 8 classes."""


@pytest.mark.exhaustive
@pytest.mark.parametrize("model", ["model=rgcn", "model=rgat"])
def test_ours_and_pygs_arm_both_learn(configure, model):
    pytest.importorskip("torch_geometric")
    torch.manual_seed(0)
    config = configure(model, "train.epochs=10")
    for train in (gpu_step.our_arm(config, CPU), gpu_step.pyg_arm(config, CPU, CPU)):
        losses = [train(epoch).loss for epoch in range(10)]
        assert losses[-1] < GUESSING / 2 < losses[0]
