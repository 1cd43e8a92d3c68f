"""A hook with a mask of its own is registered in each step."""
# truth: leak 262144

import torch
from _torch import model, steps

for _ in steps():
    mask = torch.ones(256, 256)  # HERE
    model[0].register_forward_hook(lambda module, inputs, output, mask=mask: None)
