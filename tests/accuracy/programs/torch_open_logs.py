"""A log file is opened in each step, and never closed."""
# truth: handles 1

import os

from _torch import steps

for number in steps():
    os.write(os.open(f"{number}.log", os.O_CREAT | os.O_WRONLY), b"done")  # HERE
