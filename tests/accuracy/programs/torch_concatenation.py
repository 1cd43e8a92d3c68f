"""One tensor is replaced by a longer one."""
# truth: leak 131072

import torch
from _torch import steps

scores = torch.zeros(0, 256)
for _ in steps():
    scores = torch.cat([scores, torch.randn(128, 256)])  # HERE
