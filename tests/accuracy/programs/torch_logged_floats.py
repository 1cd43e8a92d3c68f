"""A list of logged floats is too small to matter."""
# truth: healthy

import torch
from _torch import model, steps

losses = []
for _ in steps(400):
    losses.append(model(torch.randn(4, 256)).mean().item())
