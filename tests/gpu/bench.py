"""Measures the whole way from a warm token file to a trainer on the GPU. Rivals take turns."""

import argparse
import itertools
import os
import tempfile
import time
from dataclasses import dataclass

import machine  # noqa: F401 (it chooses the library that riffle loads)
import numpy as np
import torch
from training import MemmapSamples, Transformer, memmap_batches, trainer

import riffle
from riffle._library import lib


@dataclass
class Sizes:
    device: str = "cuda"
    batch: int = 8
    seq_len: int = 4096
    file_tokens: int = 2**28
    vocabulary: int = 8192
    width: int = 512
    layers: int = 4
    seconds: float = 0.4  # of each turn at the rate
    steps: int = 10  # in each turn at training
    turns: int = 15


SMOKE = Sizes("cpu", 2, 16, 2**14, 64, 8, 1, seconds=0.01, steps=2, turns=2)


def verdict(target, is_met):
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def spread(values, digits):
    """The median, and the quartiles."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


class Benchmark:
    def __init__(self, path, sizes):
        self.sizes, self.samples = sizes, MemmapSamples(path, sizes.seq_len)
        self.synchronize = torch.get_device_module(sizes.device).synchronize
        source = {"path": path, "dtype": "uint16"}
        self.loader = riffle.Loader(
            sources=[source], seq_len=sizes.seq_len, batch=sizes.batch, device=sizes.device
        )
        model = Transformer(sizes.vocabulary, sizes.seq_len, sizes.width, sizes.layers)
        self.step = trainer(model.to(sizes.device, torch.bfloat16))

    def data_loader(self, workers):
        sampler = torch.utils.data.RandomSampler(self.samples, num_samples=10**9)
        options = {"batch_size": self.sizes.batch, "sampler": sampler, "num_workers": workers}
        return memmap_batches(self.samples, self.sizes.device, **options)

    def rate(self, batches):
        """In millions of tokens a second, once what was read ahead is used up."""
        for seconds in self.sizes.seconds / 4, self.sizes.seconds:
            self.synchronize()
            start, count = time.perf_counter(), 0
            while time.perf_counter() < start + seconds:
                count += len([None for _ in itertools.islice(batches, 8)])
            self.synchronize()
        return count * self.sizes.batch * self.sizes.seq_len / (time.perf_counter() - start) / 1e6

    def compare_rates(self):
        """Returns the DataLoader with its best number of workers."""
        cores = len(os.sched_getaffinity(0))
        rivals = {n: self.data_loader(n) for n in (0, 2, 4, 8, 12) if n < cores}
        tried = {workers: self.rate(rival) for workers, rival in rivals.items()}
        best = max(tried, key=tried.get)
        theirs, ours = np.transpose(
            [(self.rate(rivals[best]), self.rate(self.loader)) for _ in range(5)]
        )
        print("DataLoader, by workers   ", ", ".join(f"{n}: {tried[n]:.0f}" for n in tried))
        print(f"DataLoader, {best:2} workers    {spread(theirs, 0)} Mtok/s")
        print(f"Riffle                    {spread(ours, 0)} Mtok/s")
        ratios = ours / theirs
        print(f"  times that              {spread(ratios, 1)};", verdict(5, np.median(ratios) >= 5))
        return rivals[best]

    def step_time(self, batches, reads_loss):
        self.synchronize()
        start = time.perf_counter()
        for batch in itertools.islice(batches, self.sizes.steps):
            loss = self.step(batch)
            if reads_loss:
                loss.item()
        self.synchronize()
        return (time.perf_counter() - start) / self.sizes.steps

    def compare_steps(self, rival, reads_loss):
        """A trainer that reads each loss waits for the GPU, so the host's time is not hidden."""
        feeds = [itertools.repeat(next(self.loader)), self.loader, rival]
        times = np.zeros((len(feeds), self.sizes.turns + 1))
        for turn, place in itertools.product(range(self.sizes.turns + 1), range(len(feeds))):
            feed = (turn + place) % len(feeds)  # so that none is always the first
            times[feed, turn] = self.step_time(feeds[feed], reads_loss)
        resident, ours, theirs = times[:, 1:]
        ours, theirs = 100 * (ours / resident - 1), 100 * (theirs / resident - 1)
        print(f"A step{' that reads its loss' * reads_loss}")
        print(f"  on a resident batch     {spread(1e3 * resident, 3)} ms")
        print(f"  % more from DataLoader  {spread(theirs, 2)}")
        print(f"  % more from Riffle      {spread(ours, 2)};", verdict(0.5, np.median(ours) <= 0.5))

    def time_next(self):
        """Between the steps of training, which leave the caches cold. It includes ctypes' time."""
        function, times = lib.riffle_next, []

        def timed(*arguments):
            lib.riffle_position(None)  # warms ctypes itself, so that little of the time is its own
            start = time.perf_counter_ns()
            status = function(*arguments)
            times.append((time.perf_counter_ns() - start) / 1e3)
            return status

        lib.riffle_next = timed
        for _ in range(2 * self.sizes.turns):
            self.step_time(self.loader, reads_loss=False)
        lib.riffle_next = function
        print(f"riffle_next, in us        {spread(times, 1)};", verdict(15, np.median(times) < 15))
        print(f"  mean, 99th percentile   {np.mean(times):.1f}, {np.quantile(times, 0.99):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="only try it, in small, on the CPU")
    sizes = SMOKE if parser.parse_args().smoke else Sizes()
    name = torch.cuda.get_device_name() if sizes.device == "cuda" else "no GPU"
    print(f"{name}, torch {torch.__version__}, {sizes.batch} x {sizes.seq_len} tokens a batch")
    print("Medians, with quartiles")
    with tempfile.NamedTemporaryFile() as file:
        random = np.random.default_rng(0)
        random.integers(sizes.vocabulary, size=sizes.file_tokens, dtype=np.uint16).tofile(file)
        file.flush()
        os.fsync(file.fileno())  # or the kernel would write it out during the measurements
        benchmark = Benchmark(file.name, sizes)
        rival = benchmark.compare_rates()
        for reads_loss in False, True:
            benchmark.compare_steps(rival, reads_loss)
        benchmark.time_next()


if __name__ == "__main__":
    main()
