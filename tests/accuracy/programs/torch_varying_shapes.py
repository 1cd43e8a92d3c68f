"""Convolutions over a few dozen sizes, in random order."""
# truth: healthy

import random

import torch
from _torch import steps

random.seed(0)
convolution = torch.nn.Conv2d(8, 16, 3)
for _ in steps(400):
    convolution(torch.randn(4, 8, 40, random.randrange(32, 56))).sum().backward()
