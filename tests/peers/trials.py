"""Single measurements. Each runs in a new process, which has imported the loader's module."""

import importlib.metadata
import json
import multiprocessing
import os
import resource
import time

import corpus
import machine
import numpy as np
import storage
from corpus import BATCH, SEQ_LEN


def describe(module):
    version = getattr(module, "VERSION", None) or importlib.metadata.version(module.PACKAGE)
    cold_ways = module.WAYS + module.COLD_WAYS
    ways = {"warm": module.WAYS, "cold": cold_ways, "capped": module.CAPPED_WAYS}
    return {"version": version, "format": module.FORMAT, "ways": ways}


def store(module, folder, tokens, is_large):
    write = getattr(module, "OTHER_FORMATS", {}).get(folder.name, module.write)
    corpus.stored(folder, module.write_large if is_large else write, tokens)
    return {}


def processes():
    return [os.getpid(), *(worker.pid for worker in multiprocessing.active_children())]


def cpu_with_workers():
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime + sum(map(machine.cpu_seconds, processes()))


def memory_with_workers():
    return machine.memory([os.getppid(), *processes()])  # the parent shares the imports' pages


def take(batches, seconds, most=float("inf")):
    """How many batches came in the time, and the last."""
    end = time.perf_counter() + seconds
    for count, batch in enumerate(batches, 1):
        if count >= most or time.perf_counter() >= end:
            return count, batch
    raise ValueError("the loader has ended")


def timed(batches, samples, seconds, most=float("inf")):
    cpu, start = cpu_with_workers(), time.perf_counter()
    count, last = take(batches, seconds, most)
    elapsed, cpu = time.perf_counter() - start, cpu_with_workers() - cpu
    corpus.sample_numbers(*last, samples)
    tokens = count * BATCH * SEQ_LEN
    return {"rate": tokens / elapsed, "cpu": 1e9 * cpu / tokens, "was_whole": count >= most}


def fill_cache(loader, batches, samples):
    """Takes batches until a whole pass asks nothing of storage."""
    for _ in range(4):
        before = loader.bytes_read()
        take(batches, float("inf"), samples // BATCH)
        if loader.bytes_read() == before:
            return
    raise ValueError("the cache does not hold the corpus; use a smaller --mib")


def warm(module, folders, way, samples, seconds):
    loader = module.Loader(*folders, None, **way)
    batches = iter(loader)
    next(batches)
    if way.get("cache") == "memory":
        fill_cache(loader, batches, samples)
    take(batches, seconds / 2)
    return timed(batches, samples, seconds)


def cold(module, folders, way, samples, seconds):
    """A tenth of the samples. The clock starts after the open, and before any worker does."""
    loader = module.Loader(*folders, None, **way)
    return timed(loader, samples, seconds, max(samples // 10 // BATCH, 1))


def one_pass(module, folders, way, samples, server, seconds):
    """Timed from before the open, where a local cache may begin to fill."""
    storage.enter(server)
    heads = np.empty((samples // BATCH, BATCH, 2), np.int64)
    start = time.perf_counter()
    batches = iter(module.Loader(*folders, None, **way))
    for head in heads:
        batch = next(batches)
        head[:] = batch[0].numpy()[:, :2]
        if (elapsed := time.perf_counter() - start) > seconds:
            return {"over": f"{seconds:.3g} s"}
    corpus.sample_numbers(*batch, samples)
    order = corpus.numbers_of(heads.reshape(-1, 2))
    # Workers that each drop a last, short batch make up for it from the next pass.
    if (distinct := len(np.unique(order))) < 0.9 * len(order):
        raise ValueError(f"a pass of {len(order)} samples held {distinct} distinct ones")
    return {
        "seconds": elapsed,
        "rate": len(order) * SEQ_LEN / elapsed,
        "quality": corpus.shuffle_quality(order, samples),
    }


def checked(module, folders, way, samples):
    """Checks every token of an eighth of the samples, and takes a checkpoint there."""
    memory = [memory_with_workers()]
    loader, count = module.Loader(*folders, None, **way), samples // 8 // BATCH
    batches, order = iter(loader), []
    for left in reversed(range(count)):
        order += corpus.sample_numbers(*next(batches), samples)
        if left % 256 == 0:
            memory.append(memory_with_workers())
    if len(set(order)) != count * BATCH:
        raise ValueError(f"{count} batches held {len(set(order))} distinct samples")
    return {
        "memory": max(memory),
        "memory_of_imports": memory[0],
        "quality": corpus.shuffle_quality(order, samples),
        "state": json.dumps(loader.state(count), separators=(",", ":")),
        "next": corpus.sample_numbers(*next(batches), samples),
    }


def first_batch(module, folders, way, state=None, samples=None):
    peak, start = machine.own_peak_memory(), time.perf_counter()
    batches = iter(module.Loader(*folders, state and json.loads(state), **way))
    batch = next(batches)
    seconds = time.perf_counter() - start
    return {
        "seconds": seconds,
        "memory": machine.own_peak_memory() - peak,
        "next": samples and corpus.sample_numbers(*batch, samples),
    }
