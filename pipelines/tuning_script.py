"""The usual fine-tuning, of the encoder of a default fit under a linear layer: read, train, label, write."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from pipelines.encoder_script import MODEL, PROMPT, TOKENS
from pipelines.plain import run_script

EPOCHS, BATCH, WARM_UP = 4, 16, 0.1
# The layer starts from nothing, so it must learn faster.
ENCODER_RATE, LAYER_RATE = 5e-5, 2e-3


def label(source: Sequence[str], labels: np.ndarray, target: Sequence[str]) -> np.ndarray:
    import torch
    from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

    torch.manual_seed(0)
    classes, codes = np.unique(labels, return_inverse=True)
    tokenizer, encoder = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    layer = torch.nn.Linear(encoder.config.hidden_size, len(classes))

    def scores(texts: Sequence[str]) -> torch.Tensor:
        prompted = [PROMPT + text for text in texts]
        batch = tokenizer(prompted, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
        mask = batch["attention_mask"].unsqueeze(-1)
        return layer((encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))

    optimiser = torch.optim.AdamW(
        [{"params": encoder.parameters()}, {"params": layer.parameters(), "lr": LAYER_RATE}],
        ENCODER_RATE,
        fused=True,
    )
    steps = EPOCHS * ceil(len(source) / BATCH)
    schedule = get_linear_schedule_with_warmup(optimiser, round(WARM_UP * steps), steps)
    encoder.train()
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(source)).split(BATCH):
            found = scores([source[row] for row in rows.tolist()])
            torch.nn.functional.cross_entropy(found, torch.tensor(codes)[rows]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    encoder.eval()
    with torch.inference_mode():
        batches = [scores(target[start : start + BATCH]) for start in range(0, len(target), BATCH)]
    return classes[torch.cat(batches).argmax(1).numpy()]


if __name__ == "__main__":
    run_script(label, "tuning_script")
