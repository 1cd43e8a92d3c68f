"""Augmented batches are kept from step 150 on."""
# truth: leak 524288

import torch
from _torch import steps

augmented = []
for number in steps(260):
    if number >= 150:
        augmented.append(torch.rand(512, 256))  # HERE
