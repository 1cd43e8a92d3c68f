"""Plain training."""
# truth: healthy

from _jax import steps

for _ in steps(300):
    pass
