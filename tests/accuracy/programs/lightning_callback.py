"""A callback keeps each batch as an array."""
# truth: leak 131072

import lightning
from _lightning import Module, fit


class Recorder(lightning.Callback):
    def __init__(self):
        self.batches = []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.batches.append(batch.numpy().copy())  # HERE


fit(Module(), callbacks=[Recorder()])
