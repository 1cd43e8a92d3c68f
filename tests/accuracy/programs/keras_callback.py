"""A callback keeps 2 MiB of predictions from each epoch."""
# truth: leak 2097152

import keras
from _keras import fit, inputs, model


class Recorder(keras.callbacks.Callback):
    predictions = ()

    def on_epoch_end(self, epoch, logs=None):
        self.predictions += (model.predict(inputs, batch_size=512, verbose=0),)  # HERE


fit(Recorder())
