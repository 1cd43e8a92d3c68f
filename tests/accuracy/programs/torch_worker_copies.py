"""Workers read 4,000 strings of 496 bytes from a list in each step."""
# truth: copy-on-write 1984000

import torch
from _torch import steps


class Captions(torch.utils.data.Dataset):
    def __init__(self):
        self.texts = [f"{number:>440}" for number in range(4000 * 250)]

    def __len__(self):
        return 250

    def __getitem__(self, index):
        return sum(map(len, self.texts[4000 * index : 4000 * (index + 1)]))


for _ in zip(torch.utils.data.DataLoader(Captions(), num_workers=2), steps(250), strict=False):
    pass
