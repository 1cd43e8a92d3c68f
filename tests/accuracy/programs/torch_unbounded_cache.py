"""A cache whose key never repeats."""
# truth: leak 262144

import functools

import torch
from _torch import steps


@functools.cache
def schedule(step):
    return torch.linspace(0, step, 65536)  # HERE


for number in steps():
    schedule(number)
