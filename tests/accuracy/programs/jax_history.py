"""A scaled copy of the weights is kept."""
# truth: leak 1048576

from _jax import steps

history = []
for weights in steps():
    history.append((weights * 2).block_until_ready())  # HERE
