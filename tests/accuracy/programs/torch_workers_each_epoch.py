"""Two new workers in each epoch."""
# truth: healthy

import torch
from _torch import steps

loader = torch.utils.data.DataLoader(torch.randn(640, 3, 32, 32), batch_size=16, num_workers=2)
for _ in range(6):
    for _ in zip(loader, steps(40), strict=False):
        pass
