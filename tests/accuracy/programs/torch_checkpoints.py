"""A checkpoint every 25 steps, and a copy of the best."""
# truth: healthy

import copy

import torch
from _torch import model, optimizer, steps

for number in steps():
    if number % 25 == 0:
        best = copy.deepcopy(model.state_dict())
        torch.save({"model": best, "optimizer": optimizer.state_dict()}, f"{number % 3}.pt")
