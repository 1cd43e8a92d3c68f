"""A small network and its training loop."""

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.Linear(1024, 256))
optimizer = torch.optim.AdamW(model.parameters())


def steps(count=200):
    """Yields the number of each step, after training on one batch."""
    for number in range(count):
        optimizer.zero_grad()
        model(torch.randn(64, 256)).square().mean().backward()
        optimizer.step()
        yield number
