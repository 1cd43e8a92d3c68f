"""Training with logs."""
# truth: healthy

from _hugging_face import train

train()
