"""Trains Megatron-Core's GPT on the CPU, and reports what it saw. See test_megatron.py."""

# ruff: noqa: E402

import collections
import contextlib
import functools
import itertools
import types

import torch
import torch.distributed as distributed
from framework_jobs import SEQ_LEN, STEP_ROWS, STEPS, STOP, error_of, example, run_tasks

# Megatron-Core names torch.jit.script, which this torch lacks. Compiling would take minutes.
torch.jit.script = torch.compile = lambda function, **_: function

from megatron.core import parallel_state, tensor_parallel
from megatron.core.datasets.gpt_dataset import _get_ltor_masks_and_position_ids
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.dot_product_attention import DotProductAttention
from megatron.core.utils import get_batch_on_this_cp_rank

from riffle.integrations.megatron import DataIterator

torch.cuda.current_device = lambda: "cpu"
tensor_parallel.get_cuda_rng_tracker = lambda: types.SimpleNamespace(fork=contextlib.nullcontext)


class CudaMeansCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, arguments=(), keywords=None):
        if keywords and keywords.get("device") == "cuda":
            keywords["device"] = "cpu"
        return function(*arguments, **keywords or {})


class PlainPackedAttention(DotProductAttention):
    """Takes `thd` input, which in Megatron-Core only Transformer Engine's attention does."""

    def forward(self, q, k, v, attention_mask, packed_seq_params, **_):
        bounds = packed_seq_params.cu_seqlens_q
        assert packed_seq_params.qkv_format == "thd" and bounds[-1] == len(q)
        assert packed_seq_params.max_seqlen_q == bounds.diff().max()
        parts = (part.transpose(0, 1).split(bounds.diff().tolist(), dim=1) for part in (q, k, v))
        attend = torch.nn.functional.scaled_dot_product_attention
        results = [attend(*sequence, is_causal=True) for sequence in zip(*parts, strict=True)]
        return torch.cat(results, dim=1).transpose(0, 1)


def lay_out(**sizes):
    parallel_state.destroy_model_parallel()
    parallel_state.initialize_model_parallel(**sizes)


def build_model(is_packed):
    config = TransformerConfig(
        num_layers=2,
        hidden_size=32,
        num_attention_heads=2,
        hidden_dropout=0,
        attention_dropout=0,
        init_method_std=0.2,
        use_cpu_initialization=True,
        calculate_per_token_loss=True,
        finalize_model_grads_func=finalize_model_grads,
    )
    layer = get_gpt_layer_local_spec()
    if is_packed:
        layer.submodules.self_attention.submodules.core_attention = PlainPackedAttention
    torch.manual_seed(0)
    gpt = GPTModel(config, layer, vocab_size=1024, max_sequence_length=SEQ_LEN)
    return DistributedDataParallel(config, DistributedDataParallelConfig(), gpt)


def forward_step(data_iterator, model):
    batch = next(data_iterator)

    def loss_function(losses):
        loss, count = (losses * batch["loss_mask"]).sum(), batch["loss_mask"].sum().int()
        return loss, count, torch.stack([loss.detach(), count])

    inputs = batch["tokens"], batch["position_ids"], batch["attention_mask"]
    packing = batch["packed_seq_params"]
    return model(*inputs, labels=batch["labels"], packed_seq_params=packing), loss_function


def mean_loss(results):
    totals = sum(results)
    distributed.all_reduce(totals)
    return float(totals[0] / totals[1])


def train(training, validation, is_packed=False, stop=STEPS, save=None, load=None):
    model, done = build_model(is_packed), 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    saved = {"model": model, "optimizer": optimizer, "data": training}
    if load:
        checkpoint = torch.load(load)
        done = checkpoint["step"]
        for name, part in saved.items():
            part.load_state_dict(checkpoint[name])
    report = collections.defaultdict(dict)

    def note_rows(embedding, inputs):
        kind = "training_rows" if embedding.training else "validation_rows"
        report[kind].setdefault(step, []).extend(inputs[0].view(-1, SEQ_LEN).tolist())

    model.module.embedding.word_embeddings.register_forward_pre_hook(note_rows)
    info = training.loader.info
    forward_backward = functools.partial(
        get_forward_backward_func(),
        forward_step_func=forward_step,
        model=model,
        seq_length=SEQ_LEN,
        micro_batch_size=info.batch,
    )
    for step in range(done + 1, stop + 1):
        model.train()
        model.zero_grad_buffer()
        microbatches = STEP_ROWS // (info.batch * info.replicas)
        results = forward_backward(data_iterator=training, num_microbatches=microbatches)
        report["training_loss"][step] = mean_loss(results)
        for parameter in model.parameters():
            parameter.grad = parameter.main_grad.clone()
        optimizer.step()
        optimizer.zero_grad()
        if step % 2 == 0:
            model.eval()
            names = {"validation": validation, "forward_backward": forward_backward, "results": []}
            exec(example("Megatron-Core", 1), names)
            report["validation_loss"][step] = mean_loss(names["results"])
    if save and distributed.get_rank() == 0:
        torch.save({"step": stop} | {name: part.state_dict() for name, part in saved.items()}, save)
    return report


def as_in_the_manual():
    lay_out()
    exec(example("Megatron-Core"), names := {})
    return names["training"], names["validation"]


def both(**keywords):
    lay_out()
    return [
        DataIterator("train.yaml", split=split, **keywords) for split in ("train", "validation")
    ]


def uninterrupted():
    return train(*as_in_the_manual())


def stopped():
    return train(*as_in_the_manual(), stop=STOP, save="checkpoint.pt")


def resumed():
    return train(*both(batch=4, attention="mask"), load="checkpoint.pt")


def packed():
    return train(*both(batch=2, attention="packed"), is_packed=True)


def plain(value):
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in value}
    if hasattr(value, "qkv_format"):
        return plain(vars(value))
    return value.tolist() if isinstance(value, torch.Tensor) else value


def first_batch(**keywords):
    return next(DataIterator("train.yaml", batch=2, **keywords))


def beside_megatrons_own():
    """Our masks and positions, and those that GPTDataset makes for the same tokens."""
    lay_out()
    pairs = []
    for attention, resets in ("causal", False), ("mask", True):
        batch = first_batch(attention=attention, packing="concat", mask_across_documents=resets)
        for row, tokens in enumerate(batch["tokens"]):
            theirs = _get_ltor_masks_and_position_ids(tokens, 1, resets, resets, resets, resets)
            ours = [batch[key] for key in ("attention_mask", "loss_mask", "position_ids")]
            ours = [None if part is None else part[row] for part in ours]
            for pair in zip(ours, theirs, strict=True):
                pairs.append([[plain(part), str(getattr(part, "dtype", ""))] for part in pair])
    return pairs


def tensor_parallel_ranks():
    lay_out(tensor_model_parallel_size=2)
    return plain(first_batch(fields=["samples"]))


def context_parallel_ranks():
    lay_out(tensor_model_parallel_size=2)
    whole = first_batch()
    lay_out(context_parallel_size=2)
    ours = first_batch()
    by_documents = {"cp_split": "documents", "pad_documents_to": 4}
    return {
        "ours": plain(ours),
        "theirs": plain(get_batch_on_this_cp_rank(whole)),
        "packed": plain(first_batch(attention="packed", **by_documents)),
        "second cut": error_of(get_batch_on_this_cp_rank, ours),
        "packed rows": error_of(first_batch, attention="packed"),
        "packed halves": error_of(first_batch, attention="packed", cp_split="contiguous"),
        "causal documents": error_of(first_batch, **by_documents),
        "mask": error_of(first_batch, attention="mask"),
    }


def virtual_pipeline():
    lay_out(pipeline_model_parallel_size=2, virtual_pipeline_model_parallel_size=2)
    data = DataIterator("train.yaml", batch=1, fields=["samples"])
    steps = itertools.islice(data.steps(3), 2)
    samples = [[[int(each["samples"]) for each in chunk] for chunk in step] for step in steps]
    return {"samples": samples, "position": data.loader.position, "next": error_of(next, data)}


def middle_stage():
    """Megatron's setters make this one process the second stage of three."""
    lay_out()
    parallel_state.set_pipeline_model_parallel_world_size(3)
    parallel_state.set_pipeline_model_parallel_rank(1)
    held_out = DataIterator("train.yaml", batch=2, split="validation")
    steps = [list(step) for step in held_out.steps(4)]
    return {"causal": steps, "packed": plain(first_batch(attention="packed"))}


def refusals():
    parallel_state.destroy_model_parallel()
    too_early = error_of(first_batch)
    lay_out()
    return {
        "too early": too_early,
        "aligned": error_of(first_batch, labels="aligned"),
        "attention": error_of(first_batch, attention="flash"),
        "fields": error_of(first_batch, fields=["label_count"]),
    }


distributed.init_process_group("gloo")
with CudaMeansCpu():
    run_tasks(globals(), distributed.get_rank())
distributed.destroy_process_group()
