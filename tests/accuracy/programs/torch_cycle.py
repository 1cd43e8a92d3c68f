"""Each batch is in a cycle with its own callback."""
# truth: garbage 4194304

import torch
from _torch import steps


class Batch:
    def __init__(self):
        self.images = torch.ones(2**20)  # HERE
        self.finish = lambda: self.images.sum()


for _ in steps(120):
    Batch().finish()
