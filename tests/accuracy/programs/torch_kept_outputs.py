"""Detached outputs are kept."""
# truth: leak 262144

import torch
from _torch import model, steps

outputs = []
for _ in steps():
    with torch.no_grad():
        outputs.append(model(torch.randn(256, 256)))  # HERE
