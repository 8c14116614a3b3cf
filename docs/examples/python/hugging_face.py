"""Trains a small Hugging Face causal model. Usage: python hugging_face.py TOKENS STEPS"""

import itertools
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import riffle

SEQ_LEN = 32


def small_model() -> GPT2LMHeadModel:
    torch.manual_seed(0)
    sizes = {"vocab_size": 256, "n_positions": SEQ_LEN, "n_embd": 32, "n_layer": 2, "n_head": 4}
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=None, eos_token_id=None))


def open_loader(tokens: str) -> riffle.Loader:
    # These models shift the labels themselves. Riffle's default labels would be shifted twice.
    return riffle.Loader(seq_len=SEQ_LEN, batch=16, labels="aligned", sources=[{"path": tokens}])


def train(tokens: str, steps: int) -> None:
    model = small_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    with open_loader(tokens) as loader:
        for step, batch in enumerate(itertools.islice(loader, steps), start=1):
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            print(f"step {step} loss {loss.item():.6f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    train(sys.argv[1], int(sys.argv[2]))
