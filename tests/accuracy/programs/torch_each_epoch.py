"""A copy of 4 MiB of weights is kept every 32 steps."""
# truth: leak 131072

from _torch import model, steps

snapshots = []
for number in steps(260):
    if number % 32 == 0:
        snapshots.append(model[2].weight.detach().clone())  # HERE
