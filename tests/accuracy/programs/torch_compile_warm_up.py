"""torch.compile compiles at the start, and again for a second shape."""
# truth: healthy

import torch
from _torch import model, steps

compiled = torch.compile(model, backend="aot_eager")
for number in steps(250):
    compiled(torch.randn(32 if number < 60 else 48, 256)).sum().backward()
