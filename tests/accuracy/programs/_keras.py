"""A Keras model on the JAX back end."""

import keras
import numpy

inputs = numpy.random.rand(2048, 256).astype("float32")
model = keras.Sequential([keras.Input([256]), keras.layers.Dense(1024), keras.layers.Dense(256)])
model.compile("adam", "mse")


def fit(*callbacks):
    model.fit(inputs, inputs, batch_size=256, epochs=40, verbose=2, callbacks=list(callbacks))
