"""Each step repeats more work, with flat memory."""
# truth: slowdown

import torch
from _torch import model, steps

for number in steps(160):
    for _ in range(number // 8):
        model(torch.randn(32, 256))
