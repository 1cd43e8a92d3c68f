"""Predictions pile up within each epoch, and are then dropped."""
# truth: healthy

import torch
from _torch import model, steps

predictions = []
for number in steps(270):
    predictions.append(model(torch.randn(256, 256)).detach())
    if number % 50 == 49:
        torch.cat(predictions).mean()
        predictions.clear()
