"""A recurrent state is never detached, so each step keeps one tanh's output."""
# truth: leak 262144

import torch
from _torch import steps

gain, state = torch.ones(1, requires_grad=True), torch.zeros(256, 256)
for _ in steps():
    state = torch.tanh(state + gain)  # HERE
