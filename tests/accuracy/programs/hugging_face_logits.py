"""A Trainer keeps the logits of each batch."""
# truth: leak 524288

import transformers
from _hugging_face import train


class Keeper(transformers.Trainer):
    logits = ()

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)  # HERE
        self.logits += (outputs.logits.detach(),)
        return outputs.loss


train(Keeper)
