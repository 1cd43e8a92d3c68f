"""A jitted training step."""

import jax
import jax.numpy as jnp


@jax.jit
def update(weights, batch):
    gradient = jax.grad(lambda w: jnp.mean(jnp.tanh(batch @ w) ** 2))(weights)
    return weights - 0.01 * gradient


def steps(count=200):
    """Yields the weights, which take 1 MiB, after each step."""
    weights, batch = jnp.ones((512, 512)), jnp.ones((1024, 512))
    for number in range(count):
        weights = update(weights, batch).block_until_ready()
        print(f"step {number}")
        yield weights
