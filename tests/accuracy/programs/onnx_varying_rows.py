"""Batches of random sizes, which its arena grows to fit."""
# truth: healthy

import random

from _onnx import batches, make_session

random.seed(0)
session = make_session()
for batch in batches(300, lambda _: random.randrange(16, 512)):
    session.run(None, batch)
