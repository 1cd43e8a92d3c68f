"""An evaluation and a checkpoint every 50 steps."""
# truth: healthy

from _hugging_face import train

train(eval_strategy="steps", eval_steps=50, save_strategy="steps", save_steps=50)
