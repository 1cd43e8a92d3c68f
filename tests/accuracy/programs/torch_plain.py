"""Plain training."""
# truth: healthy

from _torch import steps

for _ in steps(400):
    pass
