"""Each step has a new shape, and its compiled code is kept."""
# truth: leak

import jax.numpy as jnp
from _jax import steps

for number, weights in enumerate(steps(100)):
    jnp.cumsum(weights[0, : number + 1]).block_until_ready()  # HERE
