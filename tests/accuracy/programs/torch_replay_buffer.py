"""A replay buffer reaches its size after 40% of the run."""
# truth: healthy

import collections

import torch
from _torch import steps

replay = collections.deque(maxlen=100)
for _ in steps(250):
    replay.append(torch.randn(128, 1024))
