"""A logger, a progress bar and a checkpoint in each epoch."""
# truth: healthy

from _lightning import Module, fit

fit(Module())
