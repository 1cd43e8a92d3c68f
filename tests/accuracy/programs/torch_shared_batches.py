"""Batches from workers are kept, and with each the descriptor of its segment."""
# truth: handles 1

import torch
from _torch import steps

labels = []
loader = torch.utils.data.DataLoader(range(250), num_workers=1)
for batch, _ in zip(loader, steps(250), strict=False):  # HERE
    labels.append(batch)
