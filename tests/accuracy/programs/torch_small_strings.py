"""Twenty strings of 448 bytes are kept in each step."""
# truth: leak 8960

from _torch import steps

log = []
for number in steps():
    log.extend(f"{number + index:>395}" for index in range(20))  # HERE
