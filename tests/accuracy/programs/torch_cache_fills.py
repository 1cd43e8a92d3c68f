"""A bounded cache fills for a third of the run."""
# truth: healthy

import functools

import torch
from _torch import steps


@functools.lru_cache(maxsize=70)
def mask(length):
    return torch.ones(length % 5 + 300, 512)


for number in steps():
    mask(number)
