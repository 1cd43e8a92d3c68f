"""A Lightning module and its trainer."""

import lightning
import torch
from torch.utils.data import DataLoader

torch.set_num_threads(1)


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(512, 1024), torch.nn.Linear(1024, 512))
        self.outputs = []

    def training_step(self, batch, index):
        loss = self.net(batch).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def fit(module, epochs=8, validate=False, **options):
    loader = DataLoader(torch.randn(64 * 30, 512), batch_size=64)
    trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", **options)
    trainer.fit(module, loader, loader if validate else None)
