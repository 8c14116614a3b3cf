"""Runs the examples of docs/frameworks.md for transformers, Lightning and Accelerate, with models
that note what they are given, and trains the same models in plain torch.

As a script under torchrun, it makes the first steps in each framework, in a folder of that name.
"""

import contextlib
import json
import os
import re
from pathlib import Path

import lightning
import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from lightning.pytorch.callbacks import ModelCheckpoint
from programs import ROOT

import riffle

VOCABULARY = 1000
STEP_SAMPLES = 8
QUIET_LIGHTNING = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def write_job(**settings):
    """Two sources of short documents, and train.yaml. Every token has an id of its own."""
    lengths = np.random.default_rng(0).integers(2, 12, 60)
    for name, first in ("code", 1), ("web", 501):
        if not Path(f"{name}.h5").exists():
            with riffle.Writer(f"{name}.h5") as writer:
                writer.append(np.arange(first, first + lengths.sum()), lengths=lengths)
    sources = [{"name": n, "path": f"{n}.h5", "holdout": h} for n, h in (("code", 45), ("web", 90))]
    Path("train.yaml").write_text(json.dumps({"seq_len": 8, "sources": sources, **settings}))


def example(heading, **names):
    """Runs the first block under that heading, and returns its variables."""
    page = (ROOT / "docs/frameworks.md").read_text()
    exec(re.search(rf"# {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names


def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, initializer_range=0.3, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def small_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 4), torch.nn.Linear(4, VOCABULARY))


def watch(model):
    """Gets, for each batch that the model trains on, its rows and their summed loss on the ids that
    follow. That loss shows the weights at that batch."""
    seen = []

    def note(_, arguments, keywords, output):
        if torch.is_grad_enabled():
            ids = keywords.get("input_ids", *arguments[:1] or [None])
            logits = getattr(output, "logits", output)
            loss = F.cross_entropy(logits.mT, ids + 1, reduction="sum")
            seen.append({"rows": ids.tolist(), "loss": loss.item()})

    model.register_forward_hook(note, with_kwargs=True)
    return seen


def rows_in(seen):
    return [row for batch in seen for row in batch["rows"]]


def plain_batches(batch=STEP_SAMPLES, **settings):
    fields = ["input_ids", "labels", "position_ids", "sources"]
    return riffle.Loader("train.yaml", fields=fields, batch=batch, **settings)


def losses_by_document(model, batch):
    """The model is given each document alone, and so needs no mask."""
    rows = []
    for ids, labels, positions in zip(
        batch["input_ids"], batch["labels"], batch["position_ids"], strict=True
    ):
        documents = ids.tensor_split((positions == 0).nonzero().flatten().tolist()[1:])
        logits = torch.cat([model(document[None]).logits[0] for document in documents])
        rows.append(F.cross_entropy(logits, labels, reduction="none"))
    return torch.stack(rows)


def training_arguments(**changes):
    AcceleratorState._reset_state(True)
    usual = {"output_dir": "out", "use_cpu": True, "disable_tqdm": True, "report_to": "none"}
    usual |= {"lr_scheduler_type": "constant", "weight_decay": 0.0}
    usual |= {"max_grad_norm": 0, "logging_steps": 1}
    # Unlike Adam, this lets a wrong scale of the gradient show.
    return transformers.TrainingArguments(
        **usual | {"optim": "sgd", "learning_rate": 0.3} | changes
    )


def in_transformers(steps, accumulation, resume):
    model = llama()
    seen = watch(model)
    evaluation = {"eval_strategy": "steps", "eval_steps": 2}
    args = training_arguments(
        max_steps=steps, gradient_accumulation_steps=accumulation, save_steps=3, **evaluation
    )
    trainer = example("transformers", model=model, args=args, resume=resume)["trainer"]
    return {"seen": seen, "log": trainer.state.log_history}


def placement():
    devices = dist.get_world_size() if dist.is_initialized() else 1
    return {"accelerator": "cpu", "devices": devices, "strategy": "ddp" if devices > 1 else "auto"}


def in_lightning(steps, accumulation, resume):
    model = small_model()
    seen = watch(model)
    trainer = lightning.Trainer(
        **({"max_steps": steps} if steps else {"max_epochs": 1}),
        accumulate_grad_batches=accumulation,
        val_check_interval=accumulation if steps else 1.0,
        callbacks=ModelCheckpoint(".", "{step}", every_n_train_steps=3, save_top_k=-1),
        **placement(),
        **QUIET_LIGHTNING,
    )
    example("Lightning", model=model, trainer=trainer, resume=resume)
    return {"seen": seen, "val_loss": trainer.callback_metrics["val_loss"].item()}


def in_own_loop(heading, resume, **names):
    model = small_model()
    seen = watch(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    names = example(heading, model=model, optimizer=optimizer, resume=resume, **names)
    return {"seen": seen, "val_loss": names["val_loss"]}


def in_fabric(steps, accumulation, resume):
    fabric = lightning.Fabric(**placement())
    return in_own_loop("Fabric", resume, fabric=fabric, steps=steps, accumulation=accumulation)


def in_accelerate(steps, accumulation, resume):
    AcceleratorState._reset_state(True)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=accumulation)
    return in_own_loop("Accelerate", resume, accelerator=accelerator, samples=steps * STEP_SAMPLES)


RUNS = {
    "transformers": in_transformers,
    "lightning": in_lightning,
    "fabric": in_fabric,
    "accelerate": in_accelerate,
}


def refusal(action):
    try:
        action()
    except riffle.UsageError as error:
        return str(error)


def alone_on_each_rank():
    from riffle.integrations.transformers import Trainer

    def loader():
        return riffle.Loader("transformers/train.yaml", rank=0, world_size=1)

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    module = Module()
    module.model = small_model()
    args = training_arguments(max_steps=1)
    fit = lightning.Trainer(max_steps=1, **placement(), **QUIET_LIGHTNING).fit
    accelerator = Accelerator(cpu=True)
    prepared = accelerator.prepare(torch.utils.data.DataLoader(loader(), batch_size=1))
    return {
        "adapter": refusal(lambda: Trainer(llama(), args, train_dataset=loader())),
        "stock": refusal(lambda: transformers.Trainer(llama(), args, train_dataset=loader())),
        "lightning": refusal(lambda: fit(module, loader())),
        # Rank 0 reads for all, so the others would wait for it until the launcher ends them.
        "accelerate": refusal(lambda: dist.get_rank() or next(iter(prepared))),
    }


def in_a_shared_checkpoint():
    """Saves with loaders that are rank 0 of 1 on every rank, and with two that may be so."""
    accelerator, fabric = Accelerator(cpu=True), lightning.Fabric(**placement())
    fabric.launch()

    def with_accelerate(loader):
        accelerator._custom_objects.clear()
        accelerator.register_for_checkpointing(loader)
        accelerator.save_state("shared")

    def with_fabric(loader):
        fabric.save("shared.ckpt", {"loader": loader})

    def local(takes=True):
        loader = riffle.Loader("transformers/train.yaml", rank=0, world_size=1)
        if takes:
            next(loader)
        return loader

    found = {"accelerate": refusal(lambda: with_accelerate(local()))}
    found["fabric"] = refusal(lambda: with_fabric(local()))
    if found["fabric"]:
        fabric.barrier()  # where rank 0 waits
    for name, save in ("accelerate", with_accelerate), ("fabric", with_fabric):
        save(local(takes=dist.get_rank() == 0))  # as if rank 0 read for all
        local().state_dict()
        dist.barrier()
        resumed = local(takes=False)
        if name == "fabric":
            fabric.load("shared.ckpt", {"loader": resumed})
        else:
            accelerator._custom_objects[:] = [resumed]
            accelerator.load_state("shared")
        found[f"{name}, resumed"] = refusal(resumed.__next__)
    return found


def main():
    dist.init_process_group("gloo")
    root, results = Path.cwd(), {}
    with contextlib.redirect_stdout(None):
        for name, run in RUNS.items():
            os.chdir(root / name)
            results[name] = run(3, 2, None)
        os.chdir(root / "lightning to the end")
        results["lightning to the end"] = in_lightning(None, 2, "step=3.ckpt")
        os.chdir(root)
        results["refusals"] = alone_on_each_rank()
        results["shared"] = in_a_shared_checkpoint()
    Path(f"rank-{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
