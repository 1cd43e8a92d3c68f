"""One row of a large result is kept."""
# truth: leak 1048576

import torch
from _torch import steps

firsts = {}
for number in steps():
    features = torch.randn(512, 512)  # HERE
    firsts[number] = features[0]
