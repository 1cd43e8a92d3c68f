"""Plain training."""
# truth: healthy

from _keras import fit

fit()
