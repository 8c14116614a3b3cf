"""Runs torchtitan's trainer on the CPU, and reports what its model saw. See test_torchtitan.py."""

# ruff: noqa: E402

import collections
import dataclasses
import itertools
import os
import types

import torch
import torch._utils
import torch.distributed as distributed
from framework_jobs import SEQ_LEN, STEP_ROWS, STEPS, STOP, error_of, example, run_tasks
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor.debug import _clear_sharding_prop_cache


def import_torchtitan_for_the_cpu():
    torch._utils._get_available_device_type, real = (
        lambda: "cpu",
        torch._utils._get_available_device_type,
    )
    import torchtitan.tools.utils as tools

    torch._utils._get_available_device_type = real
    tools.get_local_device = lambda: torch.device("cpu")
    tools.device_module = types.SimpleNamespace(
        set_device=lambda device: None,
        current_device=lambda: 0,
        synchronize=lambda: None,
        empty_cache=lambda: None,
        reset_peak_memory_stats=lambda: None,
        memory_stats=lambda device: {},
        get_device_name=lambda device: "CPU",
        get_device_properties=lambda device: types.SimpleNamespace(total_memory=2**30),
    )


import_torchtitan_for_the_cpu()

import grain.python as grain
import torchtitan.trainer
from torchtitan.components.checkpointer import CheckpointManager
from torchtitan.components.data import GrainDataLoader
from torchtitan.components.tokenizer import BaseTokenizer
from torchtitan.components.validator import Validator
from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.models.common.attention.attention import VarlenInnerAttention
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel

from riffle.integrations.torchtitan import DataLoader


def plain_attention(self, q_THK, k_THK, v_THV, *, attention_metadata, scale=None, enable_gqa=False):
    """torchtitan finds the arguments' sharding by these names."""
    columns = torch.arange(len(q_THK))
    sequences = torch.searchsorted(attention_metadata.cu_seq_q, columns, right=True)
    allowed = (sequences == sequences[:, None]) & (columns <= columns[:, None])
    q, k, v = (part.transpose(0, 1) for part in (q_THK, k_THK, v_THV))
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(q, k, v, allowed, scale=scale, enable_gqa=enable_gqa).transpose(0, 1)


VarlenInnerAttention.forward = plain_attention
torchtitan.trainer.time = types.SimpleNamespace(
    perf_counter=torchtitan.trainer.time.perf_counter, sleep=lambda seconds: None
)


class NoTokenizer(BaseTokenizer):
    @dataclasses.dataclass(kw_only=True, slots=True)
    class Config(BaseTokenizer.Config):
        pass

    def __init__(self, config, tokenizer_path):
        super().__init__()

    encode = decode = get_vocab_size = None


def recipe(folder, rows, **parallelism):
    config = llama3_debugmodel(SEQ_LEN, parallelism=ParallelismConfig(**parallelism))
    config.model.layers = config.model.layers[:2]
    config.model.local_compile_regions = []
    config.activation_remat = None
    config.tokenizer = NoTokenizer.Config()
    config.dump_folder = folder
    config.debug.seed = 0
    config.checkpointer = CheckpointManager.Config(interval=STOP, last_save_model_only=False)
    config.training = dataclasses.replace(
        config.training,
        steps=STEPS,
        num_tokens_per_microbatch_per_dp_rank=rows * SEQ_LEN,
        num_tokens_per_train_step=STEP_ROWS * SEQ_LEN,
        mixed_precision_param="float32",
        disable_cuda_graphs=True,
    )
    exec(example("torchtitan"), {"config": config, "Validator": Validator})
    return config


def train(config, stop=STEPS):
    _clear_sharding_prop_cache()  # it holds the meshes of this process's earlier trainers
    trainer = config.build()
    engine, metrics = trainer.engine, trainer.metrics_processor
    report = collections.defaultdict(dict, tp_rank=trainer.dataloader.loader.info.tp_rank)

    def note_rows(embedding, inputs):
        kind = "training_rows" if embedding.training else "validation_rows"
        step = engine.num_completed_steps + embedding.training
        report[kind].setdefault(step, []).extend(inputs[0].view(-1, SEQ_LEN).tolist())

    for part in engine.model_parts:
        if part.tok_embeddings is not None:
            part.tok_embeddings.register_forward_pre_hook(note_rows)
        for module in part.modules():
            if isinstance(module, FSDPModule):
                module.set_force_sum_reduction_for_comms(True)  # gloo has no other
    metrics.log = lambda step, loss, *_, **__: report["training_loss"].update({step: loss})
    metrics.log_validation = lambda loss, step: report["validation_loss"].update({step: loss})
    trainer.should_continue_training = lambda: engine.num_completed_steps < stop
    try:
        trainer.train()
    finally:
        trainer.close()
    return report


def uninterrupted():
    return train(recipe("whole", rows=2))


def stopped():
    return train(recipe("cut", rows=2), stop=STOP)


def resumed():
    return train(recipe("cut", rows=4))


def pipelined():
    layout = {"pipeline_parallel_degree": 2, "pipeline_parallel_schedule": "GPipe"}
    config = recipe("pipelined", rows=1, num_pp_microbatches=4, **layout)
    config.checkpointer = None
    return train(config, stop=1)


def tensor_parallel():
    config = recipe("tensor_parallel", rows=4, tensor_parallel_degree=2)
    config.checkpointer = None
    return train(config, stop=1)


def build(config, rows=2, **arguments):
    alone = {"dp_world_size": 1, "dp_rank": 0, "tokenizer": None, "max_context_length": SEQ_LEN}
    return config.build(**alone | {"num_tokens_per_microbatch": rows * SEQ_LEN} | arguments)


def ours(**keywords):
    return DataLoader.Config(settings="train.yaml", **keywords)


def one_epoch():
    microbatches = itertools.islice(build(ours(repeat=False, num_mtp_layers=1)), 1000)
    names = "input", "labels", "positions", "padding_mask", "loss_token_counts"
    return [{name: getattr(each, name).tolist() for name in names} for each in microbatches]


def torchtitans_own_loader():
    dataset = types.SimpleNamespace(build=lambda **_: grain.MapDataset.source([]))
    on_2, on_1 = (build(GrainDataLoader.Config(dataset=dataset), dp_world_size=n) for n in (2, 1))
    return error_of(on_1.load_state_dict, on_2.state_dict())


def refusals():
    leaking = recipe("leaking", rows=STEP_ROWS)
    leaking.validator.dataloader.overrides = {}
    leaking.validator.steps = 1  # so that it ends, should it not be refused
    with open("gaps.jsonl", "w") as file:
        file.writelines(f'{{"tokens": [{n}, {n + 1}]}}\n' for n in range(200, 700, 3))
    with_gaps = {"sources.default.exclude": "gaps.jsonl"}
    return {
        "seq_len": error_of(build, ours(), max_context_length=2 * SEQ_LEN),
        "tokens": error_of(build, ours(), num_tokens_per_microbatch=SEQ_LEN + 8),
        "aligned": error_of(build, ours(overrides={"labels": "aligned"})),
        "documents": error_of(list, build(ours(max_num_documents=2, repeat=False))),
        "padding": error_of(
            list, build(ours(max_num_documents=99, repeat=False, overrides=with_gaps))
        ),
        "validator": error_of(train, leaking),
    }


def dry_run():
    """torchtitan's `fake` backend has one process play one rank of many. This must come last."""
    distributed.destroy_process_group()
    distributed.init_process_group("fake", rank=3, world_size=8)
    info = build(ours(), dp_world_size=8, dp_rank=3).loader.info
    return [info.replica, info.replicas]


run_tasks(globals(), int(os.environ["RANK"]))
distributed.destroy_process_group()
