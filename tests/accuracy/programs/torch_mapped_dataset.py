"""Each step reads a new part of a mapped file."""
# truth: healthy

import numpy
import torch
from _torch import steps

numpy.ones((200, 2**18), "float32").tofile("data")
data = numpy.memmap("data", "float32", "r", shape=(200, 2**18))
for number in steps():
    torch.tensor(data[number]).sum()
