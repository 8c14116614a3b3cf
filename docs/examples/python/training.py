"""Code that the distributed examples share: arguments, the training loop and checkpoints."""

import argparse
import atexit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from model import SEQ_LEN, summed_loss
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict

import riffle

GLOBAL_BATCH, SAVE_EVERY = 16, 10

Batch = dict[str, Any]


def start(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tokens", help="bytes of text, as from `riffle pack`")
    parser.add_argument("checkpoints", type=Path, help="a folder; the run resumes from it")
    parser.add_argument("steps", type=int)
    arguments = parser.parse_args()
    if not dist.is_initialized():
        dist.init_process_group("gloo")
        atexit.register(dist.destroy_process_group)
    return arguments


def settings(tokens: str, replicas: int) -> dict[str, Any]:
    """With the global batch fixed, a step has the same samples at any rank count."""
    if GLOBAL_BATCH % replicas:
        raise SystemExit(f"{replicas} replicas cannot share a batch of {GLOBAL_BATCH}")
    return {"seq_len": SEQ_LEN, "batch": GLOBAL_BATCH // replicas, "sources": [{"path": tokens}]}


def data_parallel_step(model: torch.nn.Module, batch: Batch) -> float:
    """Padding gives ranks unequal label counts, so the mean is taken over all their labels."""
    loss = summed_loss(model(batch["input_ids"]), batch["labels"])
    totals = torch.tensor([loss.item(), batch["label_count"]])
    dist.all_reduce(totals)
    (loss * dist.get_world_size() / totals[1]).backward()  # DDP and FSDP average the gradients
    return float(totals[0] / totals[1])


class ModelAndOptimizer:
    """The model and its optimizer, in a form that any layout can load."""

    OPTIONS = StateDictOptions(flatten_optimizer_state_dict=True)

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    def state_dict(self) -> dict[str, Any]:
        model, optimizer = get_state_dict(self.model, self.optimizer, options=self.OPTIONS)
        return {"model": model, "optimizer": optimizer}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
            options=self.OPTIONS,
        )


def train(
    arguments: argparse.Namespace,
    model: torch.nn.Module,
    loader: riffle.Loader,
    forward_backward: Callable[[torch.nn.Module, Batch], float],
) -> None:
    trained = ModelAndOptimizer(model)
    state = {"trained": trained, "loader": loader}
    complete = arguments.checkpoints.glob("*/.metadata")  # the last file that a save writes
    done = max((int(path.parent.name) for path in complete), default=0)
    if done:
        dcp.load(state, checkpoint_id=arguments.checkpoints / str(done))

    saving = None
    save_group = dist.new_group(backend="gloo")  # async_save's thread needs its own group
    # The range comes first in zip, so that the loop takes no batch after its last step.
    for step, batch in zip(range(done + 1, arguments.steps + 1), loader, strict=False):
        loss = forward_backward(model, batch)
        trained.optimizer.step()
        trained.optimizer.zero_grad()
        if dist.get_rank() == dist.get_world_size() - 1:
            print(f"step {step} loss {loss:.6f}", flush=True)
        if step % SAVE_EVERY == 0 or step == arguments.steps:
            if saving:
                saving.result()
            folder = arguments.checkpoints / str(step)
            saving = dcp.async_save(state, checkpoint_id=folder, process_group=save_group)
    if saving:
        saving.result()
