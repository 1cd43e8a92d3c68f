"""A NumPy copy of half the weights is kept."""
# truth: leak 524288

import numpy
from _jax import steps

copies = {}
for number, weights in enumerate(steps()):
    copies[number] = numpy.asarray(weights)[:256].copy()  # HERE
