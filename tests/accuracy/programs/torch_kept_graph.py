"""A total of losses keeps, for each step, the input and three activations."""
# truth: leak 655360

import torch
from _torch import model, steps

total = 0
for _ in steps():
    total = total + model(torch.randn(64, 256)).square().mean()  # HERE
