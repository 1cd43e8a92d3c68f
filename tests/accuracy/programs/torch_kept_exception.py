"""A caught exception and its frame refer to each other."""
# truth: garbage 4194304

import torch
from _torch import steps


def attempt():
    activations = torch.ones(2**20)  # HERE
    try:
        raise ValueError(activations.shape)
    except ValueError as error:
        reason = error
    return str(reason)


for _ in steps(120):
    attempt()
