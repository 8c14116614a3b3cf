"""A small transformer, and the usual way to feed one without Riffle."""

import numpy as np
import torch
from torch import nn


class Transformer(nn.Module):
    def __init__(self, vocabulary, seq_len, width, layers):
        super().__init__()
        torch.manual_seed(0)
        self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(seq_len, width)
        options = {"dropout": 0, "batch_first": True, "norm_first": True}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, max(width // 64, 1), 4 * width, **options)
            for _ in range(layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(seq_len))

    def forward(self, input_ids):
        x = self.tokens(input_ids) + self.places.weight
        for block in self.blocks:
            x = block(x, self.mask, is_causal=True)
        return self.head(x)


def trainer(model):
    """A function that queues one step on a batch, and returns its loss."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, fused=True)

    def step(batch):
        logits = model(batch["input_ids"])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch["labels"].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


class MemmapSamples(torch.utils.data.Dataset):
    def __init__(self, path, seq_len):
        self.tokens, self.seq_len = np.memmap(path, np.uint16, "r"), seq_len

    def __len__(self):
        return (len(self.tokens) - 1) // self.seq_len

    def __getitem__(self, number):
        start = number * self.seq_len
        row = torch.from_numpy(self.tokens[start : start + self.seq_len + 1].astype(np.int64))
        return {"input_ids": row[:-1], "labels": row[1:]}


def memmap_batches(samples, device, **options):
    """Batches from a pinned DataLoader, copied without blocking. `options` are the DataLoader's."""
    pins = device == "cuda"
    for batch in torch.utils.data.DataLoader(samples, pin_memory=pins, **options):
        yield {name: ids.to(device, non_blocking=True) for name, ids in batch.items()}
