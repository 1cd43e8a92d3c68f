"""Validation outputs are cleared after each epoch."""
# truth: healthy

import torch
from _lightning import Module, fit


class Validated(Module):
    def validation_step(self, batch, index):
        self.outputs.append(self.net(batch))

    def on_validation_epoch_end(self):
        self.log("mean", torch.cat(self.outputs).mean())
        self.outputs.clear()


fit(Validated(), validate=True)
