"""A tiny GPT-2 with random weights, under Hugging Face's Trainer."""

import torch
import transformers

torch.set_num_threads(1)


def train(trainer=transformers.Trainer, callbacks=None, **options):
    config = transformers.GPT2Config(vocab_size=512, n_positions=64, n_embd=64, n_layer=2, n_head=2)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(512, (400, 32))]
    settings = {"save_strategy": "no", "logging_steps": 20} | options
    arguments = transformers.TrainingArguments(
        "out", max_steps=250, use_cpu=True, report_to=[], **settings
    )
    model = transformers.GPT2LMHeadModel(config)
    trainer(
        model, arguments, train_dataset=rows, eval_dataset=rows[:32], callbacks=callbacks
    ).train()
