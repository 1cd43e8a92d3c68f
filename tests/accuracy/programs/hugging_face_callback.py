"""A callback keeps a copy of the embeddings."""
# truth: leak 131072

import transformers
from _hugging_face import train


class Watcher(transformers.TrainerCallback):
    def __init__(self):
        self.embeddings = []

    def on_step_end(self, args, state, control, model, **others):
        self.embeddings.append(model.transformer.wte.weight.detach().clone())  # HERE


train(callbacks=[Watcher()])
