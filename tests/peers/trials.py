"""Single measurements. Each runs in a new process, which has imported the loader's module."""

import importlib.metadata
import json
import multiprocessing
import os
import resource
import time

import corpus
import machine
from corpus import BATCH, SEQ_LEN


def describe(module):
    version = getattr(module, "VERSION", None) or importlib.metadata.version(module.PACKAGE)
    return {"version": version, "format": module.FORMAT, "ways": module.WAYS}


def store(module, folder, tokens, is_large):
    corpus.stored(folder, module.write_large if is_large else module.write, tokens)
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


def warm(module, folders, way, samples, seconds):
    batches = iter(module.Loader(*folders, None, **way))
    next(batches)
    take(batches, seconds / 2)
    return timed(batches, samples, seconds)


def cold(module, folders, way, samples, seconds):
    """A tenth of the samples. The clock starts after the open, and before any worker does."""
    loader = module.Loader(*folders, None, **way)
    return timed(loader, samples, seconds, max(samples // 10 // BATCH, 1))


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
