"""Takes the loaders through the trials in turns, and sums up each."""

import contextlib
import shutil
import tempfile

import corpus
import machine
from host import Host
from loaders import OUR_SETTINGS, OURS, OURS_IN_BLOCKS, TITLES
from machine import say, summary

SLOW_START = 1.0  # seconds; a start that takes longer is not repeated


class ComparedLoader:
    def __init__(self, name, host, options):
        self.name, self.host, self.options = name, host, options
        about = host.run("describe")
        self.format, self.ways = about["format"], about["ways"]
        if name in OUR_SETTINGS:
            settings = dict(setting.partition("=")[::2] for setting in options.set)
            self.ways = {kind: [settings | OUR_SETTINGS[name]] for kind in self.ways}
        self.results = {"title": TITLES[name], "version": about["version"]}

    def folder(self, way):
        return self.options.data / way.get("format", self.format)

    def large(self, tokens):
        return self.options.data.parent / f"{tokens}-tokens" / self.format

    def store(self, kind):
        for folder in {self.folder(way) for way in self.ways[kind]}:
            self.host.run("store", folder=folder, tokens=self.options.tokens, is_large=False)

    def store_large(self):
        for tokens in self.options.sizes:
            self.host.run("store", folder=self.large(tokens), tokens=tokens, is_large=True)

    def run(self, trial, way, cap=None, cache=None, **arguments):
        folders = self.folder(way), cache or self.options.scratch / self.name
        samples = corpus.samples_in(self.options.tokens)
        way = {key: value for key, value in way.items() if key not in ("format", "page_cache")}
        return self.host.run(trial, cap, folders=folders, way=way, samples=samples, **arguments)

    def run_warm(self, trial, way, **arguments):
        return machine.while_warm(self.folder(way), lambda: self.run(trial, way, **arguments))

    def cold(self, way, share=1.0):
        machine.evict(self.folder(way))
        return self.run("cold", way, seconds=6 * self.options.seconds * share)

    def warm(self, way, share=1.0):
        return self.run_warm("warm", way, seconds=self.options.seconds * share)

    def start(self, tokens):
        cache = self.options.scratch / "new-cache"
        folders, cap = (self.large(tokens), cache), self.options.cap
        result = self.host.run("first_batch", cap, folders=folders, way=self.ways["warm"][0])
        shutil.rmtree(cache, ignore_errors=True)
        return result


def in_turns(loaders, repeats, measure):
    """Each round begins with another loader. A measurement of None is left out."""
    runs = {loader: [] for loader in loaders}
    for turn in range(repeats):
        first = turn % len(loaders)
        for loader in loaders[first:] + loaders[:first]:
            if result := measure(loader, runs[loader]):
                runs[loader].append(result)
    return runs.items()


def measure_throughput(loaders, kind, repeats):
    say(f"Choosing each loader's settings, and measuring it {kind}")
    for loader in loaders:
        ways, trial = loader.ways[kind], getattr(loader, kind)
        rates = [trial(way, share=1 / 3)["rate"] for way in ways]
        best = ways[rates.index(max(rates))]
        loader.results[kind] = {"way": best, "tried": list(zip(ways, rates, strict=True))}

    def measure(loader, _):
        return getattr(loader, kind)(loader.results[kind]["way"])

    for loader, runs in in_turns(loaders, repeats, measure):
        loader.results[kind].update(
            runs=[run["rate"] for run in runs],
            cpu_runs=[run["cpu"] for run in runs],
            tokens_per_second=summary(run["rate"] for run in runs),
            cpu_seconds_per_1e9_tokens=summary(run["cpu"] for run in runs),
        )
        if kind == "cold":
            loader.results[kind]["cut_short"] = not all(run["was_whole"] for run in runs)


def measure_resuming(loaders, repeats):
    say("Checking the tokens and their order, and resuming")
    seen = {c: c.run_warm("checked", c.results["warm"]["way"]) for c in loaders}

    def resume(loader, _):
        way = loader.results["warm"]["way"]
        return loader.run_warm("first_batch", way, state=seen[loader]["state"])

    for loader, runs in in_turns(loaders, repeats, resume):
        before = seen[loader]
        loader.results.update(
            shuffle_quality=before["quality"],
            peak_memory_bytes=before["memory"],
            added_memory_bytes=before["memory"] - before["memory_of_imports"],
            checkpoint_bytes=len(before["state"].encode()),
            resume_seconds=summary(run["seconds"] for run in runs),
            resumes_exactly=all(run["next"] == before["next"] for run in runs),
        )


def measure_starting(loaders, tokens, repeats):
    say(f"Timing the first batch of {tokens:.0e} tokens")

    def start(loader, earlier):
        was_slow = earlier and earlier[-1].get("seconds", SLOW_START) >= SLOW_START
        return None if was_slow else loader.start(tokens)

    for loader, runs in in_turns(loaders, repeats, start):
        seconds = [run["seconds"] for run in runs if "seconds" in run]
        result = runs[0]  # says which cap it went over
        if seconds:
            result = {**summary(seconds), "added_memory_bytes": runs[0]["memory"]}
        loader.results.setdefault("first_batch_seconds", {})[str(tokens)] = result


def ratios(loaders):
    """Riffle's speed and CPU over a peer's, of warm runs in the same round."""
    peers = {name: r["warm"] for name, r in loaders.items() if name not in OUR_SETTINGS}
    if not peers:
        return []
    fastest = max(peers, key=lambda name: peers[name]["tokens_per_second"]["median"])

    def ratio(ours, measure, against, peer):
        runs = {"speed": "runs", "cpu": "cpu_runs"}[measure]
        pairs = zip(loaders[ours]["warm"][runs], peers[peer][runs], strict=True)
        labels = {"ours": ours, "measure": measure, "against": against, "peer": peer}
        return labels | summary(one / other for one, other in pairs)

    wanted = [(OURS, "speed", "megatron", "megatron_core")]
    wanted += [(n, m, "fastest", fastest) for n in OUR_SETTINGS for m in ("speed", "cpu")]
    return [ratio(*one) for one in wanted if one[0] in loaders and one[3] in peers]


def environment(options, temporary):
    """For the hosts: one compute thread, as under torchrun, and nothing that uses the network."""
    return dict(
        RIFFLE_LIBRARY=str(options.build / "lib/libriffle.so"),
        TMPDIR=temporary,
        OMP_NUM_THREADS="1",
        LITDATA_CACHE_DIR=str(options.scratch / "litdata"),
        LITDATA_DISABLE_VERSION_CHECK="1",
        LITDATA_CHECK_UPDATES="0",
        ENABLE_STATUS_REPORT="0",
        ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY="false",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        AWS_EC2_METADATA_DISABLED="true",
    )


@contextlib.contextmanager
def opened(options, names):
    """Yields the loaders. Those with the same module share a host."""
    with contextlib.ExitStack() as stack:
        # Apart from the scratch folder, whose path may be too long for the workers' sockets.
        variables = environment(options, stack.enter_context(tempfile.TemporaryDirectory()))
        modules = {name: OURS if name in OUR_SETTINGS else name for name in names}
        hosts = {one: stack.enter_context(Host(one, variables)) for one in set(modules.values())}
        yield [ComparedLoader(name, hosts[one], options) for name, one in modules.items()]


def compare(options):
    # Blocks are for storage that caps requests, and are measured only there.
    names = [name for name in options.loaders if name != OURS_IN_BLOCKS]
    if not names:
        raise machine.Failure(f"{OURS_IN_BLOCKS} is only in the part `capped`")
    with opened(options, names) as loaders:
        say(f"Storing the corpus in {options.data}, where it is missing")
        for loader in loaders:
            loader.store("cold")
            loader.store_large()
        measure_throughput(loaders, "cold", options.slow_repeats)
        for folder in {loader.folder(way) for loader in loaders for way in loader.ways["warm"]}:
            machine.evict(folder)  # so that all are cached in the same way, by reading in order
        measure_throughput(loaders, "warm", options.repeats)
        measure_resuming(loaders, options.slow_repeats)
        for tokens in options.sizes:
            measure_starting(loaders, tokens, options.slow_repeats)
    results = {loader.name: loader.results for loader in loaders}
    return {"each": results, "ratios": ratios(results)}
