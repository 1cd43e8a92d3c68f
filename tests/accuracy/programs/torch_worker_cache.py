"""Workers remember each sample."""
# truth: leak 524288

import torch
from _torch import steps


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return 8 * 250

    def __getitem__(self, index):
        self.decoded[index] = torch.ones(128, 128)  # HERE
        return index


for _ in zip(torch.utils.data.DataLoader(Images(), 8, num_workers=2), steps(250), strict=False):
    pass
