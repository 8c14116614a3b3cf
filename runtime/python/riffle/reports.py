"""What a loader tells about itself. Each class mirrors a struct of riffle.h, field by field."""

import ctypes
from dataclasses import dataclass
from typing import Annotated

from ._structs import Double, Flag, Int32, Int64, Sized, Text, UInt64


@dataclass(frozen=True)
class Info(Sized):
    """The shape of a batch, and this rank's coordinates in the job."""

    engine: Text
    seq_len: Int64
    batch: Int64
    row_len: Int64  # seq_len, divided among the context-parallel ranks
    half_starts: Annotated[tuple[int, int], ctypes.c_int64 * 2]  # -1 where each sequence is cut
    replica: Int32
    replicas: Int32
    tp_rank: Int32
    tp_size: Int32
    cp_rank: Int32
    cp_size: Int32
    stage: Int32
    stages: Int32
    loads: Flag  # false on a pipeline stage that gets no tensors
    gpu: Int32  # -1 on the CPU
    source_count: Int32
    restored_step: UInt64
    generation: UInt64
    newest_step: UInt64  # in the folder of the last restore
    restored_slurm_job: UInt64  # that wrote that folder last, or 0
    tokens: UInt64  # that the position stands for, each sample at the seq_len that it had
    stream_seq_len: Int64  # at the position; in a replay, it may differ from `seq_len`
    evaluation: Flag  # by that setting, or by `split: validation`
    cp_split: Text


@dataclass(frozen=True)
class SourceInfo(Sized):
    name: Text
    read_by: Text
    files: UInt64
    tokens: UInt64  # in one epoch
    samples: UInt64  # likewise; 0 under the document packings
    samples_given: UInt64  # to the whole job
    tokens_given: UInt64
    epochs_given: Double
    share: Double  # of the samples, by the weights in force
    packing: Text
    documents: UInt64  # or rows, in one epoch; 0 under `concat`
    stored_bytes: UInt64  # of its token files, or of the share of them that `tokens` is


@dataclass(frozen=True)
class Statistics(Sized):
    """This rank's, since it opened the loader."""

    batches: UInt64
    wait_ns: UInt64
    bytes_read: UInt64
    ranges_read: UInt64
    read_retries: UInt64
    read_ns: UInt64
    tokens: UInt64  # inputs delivered, padding and filler rows included
    padding_tokens: UInt64
    source_tokens: Annotated[dict[str, int], ctypes.c_void_p]  # the whole job's, as is the next
    source_epochs: Annotated[dict[str, float], ctypes.c_void_p]
    unlabelled_documents: UInt64  # the whole job's: dropped, since truncation left no label
    excluded_tokens: UInt64  # inputs that `exclude` replaced; not among `padding_tokens`
    own_read_ns: UInt64  # of `read_ns`, without the waits for other ranks and the GPU
    cached_bytes: UInt64  # that this rank's `cache` holds
