"""Validation outputs are never cleared."""
# truth: leak 131072

from _lightning import Module, fit


class Validated(Module):
    def validation_step(self, batch, index):
        self.outputs.append(self.net(batch))  # HERE


fit(Validated(), validate=True)
