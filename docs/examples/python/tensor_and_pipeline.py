"""Trains on 2 pipeline stages, each split over tensor-parallel ranks. Start it with torchrun."""

import torch
import torch.distributed as dist
import training
from model import Transformer, summed_loss
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import riffle

arguments = training.start(__doc__)
mesh = init_device_mesh("cpu", (2, dist.get_world_size() // 2), mesh_dim_names=("pp", "tp"))
is_first = mesh["pp"].get_local_rank() == 0

model = Transformer()
if is_first:
    del model.blocks["1"], model.head
else:
    del model.blocks["0"], model.tokens, model.positions
for block in model.blocks.values():
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    parallelize_module(block, mesh["tp"], plan)

stage = PipelineStage(
    model, mesh["pp"].get_local_rank(), 2, torch.device("cpu"), group=mesh["pp"].get_group()
)
schedule = Schedule1F1B(stage, n_microbatches=2, loss_fn=summed_loss, scale_grads=False)


def forward_backward(model: torch.nn.Module, batch: training.Batch) -> float:
    # Both stages have the same rows, so neither labels nor their count travel down the pipeline.
    losses: list[torch.Tensor] = []
    if is_first:
        schedule.step(batch["input_ids"])
    else:
        schedule.step(target=batch["labels"], losses=losses)
    for parameter in model.parameters():
        parameter.grad /= batch["label_count"]
    return float(sum(loss.item() for loss in losses) / batch["label_count"])


# The mesh tells the loader that these ranks are one replica.
settings = training.settings(arguments.tokens, replicas=1)
with riffle.Loader(settings, mesh=mesh, fields=["input_ids", "labels", "label_count"]) as loader:
    training.train(arguments, model, loader, forward_backward)
