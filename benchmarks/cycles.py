"""Each step leaves a tensor in a reference cycle. Usage: cycles.py broken|periodic|freed STEPS."""

import gc
import sys
import time

import torch
from training import make_step


class Batch:
    def __init__(self) -> None:
        self.features = torch.ones(2**21)
        self.itself: Batch | None = self


def main(form: str, steps: int) -> None:
    step = make_step("conv")
    start = time.monotonic()
    for number in range(1, steps + 1):
        batch = Batch()
        step()
        if form == "freed":
            batch.itself = None
        elif form == "periodic" and number % 10 == 0:
            gc.collect()
    print("took", time.monotonic() - start, "s")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
