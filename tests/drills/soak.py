"""Kills a job again and again, resumes it with other ranks, settings and files, and checks it.

Usage: soak.py RIFFLE [RESTARTS] [SEED]
"""

import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from soak_source import Source

SOURCES = {
    "web": {"packing": "concat", "holdout": 100, "grows": True},
    "books": {"packing": "best_fit", "holdout": 150, "grows": True},
    "code": {"packing": "concat", "epochs": 1, "grows": True},
    "chat": {"packing": "documents", "epochs": 1, "grows": True},
    "math": {"packing": "concat"},  # keeps to one file, and so to MPI-IO
}
ENDLESS = ["web", "books", "math"]
HANG_SECONDS = 300
# The command's replay opens the journal anew at each change of length, so it is checked early.
EARLY_RESTARTS = 100
# What a rank may gain. Malloc's arenas and a save in progress come and go.
SLACK = {"KiB": 4096, "files": 4}


def take_rows(prefix):
    """The rows of all ranks, in order. A kill may leave half a last line."""
    rows = []
    for path in Path().glob(f"{prefix}.*.jsonl"):
        rows += map(json.loads, path.read_text().split("\n")[:-1])
        path.unlink()
    return sorted(rows, key=lambda row: row["sample"])


def summary_of(row):
    ids = (*row["input_ids"], *row["labels"], *row["position_ids"])
    return row["sample"], row["source"], len(row["labels"]), hash(ids)


def newest_checkpoint():
    """Its generation, step and position."""
    found = [(0, 0, 0)]
    for path in Path("c").glob("step-*/rank-*.json"):
        saved = json.loads(path.read_text())
        found.append((saved["generation"], saved["step"], saved["state"]["position"]))
    return max(found)


def newest_step():
    names = os.listdir("c") if os.path.isdir("c") else []
    return max((int(name[5:]) for name in names if name.startswith("step-")), default=0)


def usage_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    files = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files.append(os.readlink(link))
    # The sources gain shards, so these count as one file: the one that is open most often.
    shards = Counter(name for name in files if name.endswith(".h5"))
    return {
        "KiB": int(status.split("RssAnon:")[1].split()[0]),
        "files": len(files) - shards.total() + max(shards.values(), default=0),
    }


def check_flat(what, early, late):
    for unit, slack in SLACK.items():
        before, after = (statistics.median(use[unit] for use in part) for part in (early, late))
        print(f"{what}: {before:.0f} -> {after:.0f} {unit} a rank")
        assert after <= before + slack, f"{what}: {unit} went from {before} to {after}"


class Job:
    """One launch of `riffle run`, which is killed on leaving the block."""

    def __init__(self, program, ranks, flags):
        launcher = ["mpirun", "-n", ranks, "--bind-to", "none"] if ranks > 1 else []
        flags = ["--ckpt", "c", "--control", "control.yaml", "--dump", "rows", *flags]
        self.ranks = ranks
        with open("log", "w") as log:
            self.process = subprocess.Popen(
                list(map(str, [*launcher, program, "run", "job.json", *flags])),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(HANG_SECONDS)

    def pids(self):
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return list(map(int, children)) if self.ranks > 1 else [pid]

    def await_step(self, step):
        deadline = time.monotonic() + HANG_SECONDS
        while newest_step() < step:
            assert self.process.poll() is None, Path("log").read_text()
            assert time.monotonic() < deadline, "the job hangs"
            time.sleep(0.005)

    def kill(self, pids):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert self.process.wait(HANG_SECONDS) != 0, "a job that lost a rank reports success"


class Soak:
    def __init__(self, program, seed):
        self.program, self.random = program, random.Random(seed)
        self.rows, self.usage, self.edits = [], {}, Counter()
        self.job = {"seq_len": 16, "seed": 5, "keep": 2, "read_ahead": "4Ki"}
        self.sources = {
            name: Source(number, name, weight=1, **settings)
            for number, (name, settings) in enumerate(SOURCES.items())
        }
        for source in self.sources.values():
            source.add_shard(self.draw_lengths(80))
        self.write_settings()

    def write_settings(self):
        sources = [source.settings for source in self.sources.values()]
        Path("job.json").write_text(json.dumps({**self.job, "sources": sources}))

    def draw_weights(self):
        weights = {name: self.random.randrange(10) for name in SOURCES}
        return {**weights, self.random.choice(ENDLESS): self.random.randint(1, 9)}

    def draw_lengths(self, documents):
        return [self.random.randrange(1, 40) for _ in range(documents)]

    def add_shard(self):
        name = self.random.choice([name for name in SOURCES if "grows" in SOURCES[name]])
        self.sources[name].add_shard(self.draw_lengths(self.random.randint(1, 3)))

    def set_weights(self):
        for name, weight in self.draw_weights().items():
            self.sources[name].settings["weight"] = weight

    def set_seq_len(self):
        self.job["seq_len"] = self.random.choice([1, 4, 7, 16, 16, 25, 32, 64])
        for source in self.sources.values():
            source.settings["carry_over"] = self.random.choice(["join", "mask"])

    def set_group_documents(self):
        self.job["group_documents"] = self.random.choice([1, 5, 16, 4096])

    def set_exclude(self):
        source = self.sources[self.random.choice(list(SOURCES))]
        draw, bounds = self.random.randrange, source.bounds
        firsts = [draw(bounds[-1] - 30) for _ in range(draw(3))]
        entries = [{"tokens": [first, first + draw(1, 30)]} for first in firsts]
        source.exclude(entries + [{"document": draw(len(bounds) - 1)} for _ in range(draw(3))])

    def raise_repeat(self):
        """By so little that these sources often run out, within a pass."""
        for name in SOURCES.keys() - ENDLESS:
            settings = self.sources[name].settings
            settings["repeat"] = round(settings.get("repeat", 1) + 0.15, 2)

    def restart_with_a_shuffle(self):
        shuffle = self.random.choice(["global", "blocks", "none"])
        self.job |= {"shuffle": shuffle, "block_samples": 4, "window_blocks": 3}
        for source in self.sources.values():
            source.settings["restart"] = source.settings.get("restart", 0) + 1

    def edit_settings_and_files(self):
        chances = {
            self.set_weights: 0.2,
            self.set_seq_len: 0.3,
            self.add_shard: 0.2,
            self.set_exclude: 0.2,
            self.set_group_documents: 0.1,
            self.raise_repeat: 0.1,
            self.restart_with_a_shuffle: 0.005,
        }
        for edit, chance in chances.items():
            if self.random.random() < chance:
                edit()
                self.edits[edit.__name__] += 1
        self.write_settings()

    def edit_control_file(self):
        Path("control.new").write_text(json.dumps({"weights": self.draw_weights()}))
        os.replace("control.new", "control.yaml")

    def keep_saved_rows(self):
        """Rows past the checkpoint are lost with the model, and come again."""
        position = newest_checkpoint()[2]
        rows = [row for row in take_rows("rows") if row["sample"] < position]
        numbers = [row["sample"] for row in rows]
        assert numbers == list(range(len(self.rows), position)), "a gap or a repeat"
        for source in self.sources.values() if rows else []:
            source.adopt()
        for row in rows:
            assert len(row["input_ids"]) == self.job["seq_len"]
            self.sources[row["source"]].take(row)
        self.rows += map(summary_of, rows)

    def run_until_killed(self):
        draw = self.random
        self.edit_settings_and_files()
        ranks, engine = draw.choice([1, 1, 1, 2, 3, 4]), draw.choice(["collective", "direct"])
        flags = ["--set", f"engine={engine}", "--set", f"batch={draw.randint(1, 4)}"]
        flags += ["--save-every", draw.randint(1, 4), "--sync-every", draw.randint(1, 3)]
        step = newest_step()
        with Job(self.program, ranks, [*flags, "--step-ms", 1]) as job:
            if ranks > 1 or draw.random() < 0.8:
                job.await_step(step + 1)
                if draw.random() < 0.5:
                    self.edit_control_file()
                job.await_step(step + draw.randint(1, 12))
                self.usage.setdefault((ranks, engine), []).append(usage_of(job.pids()[0]))
            time.sleep(draw.random() / 50)
            job.kill(job.pids() if draw.random() < 0.5 else [draw.choice(job.pids())])
        self.keep_saved_rows()

    def run_long(self, engine, edits):
        flags = ["--set", f"engine={engine}", "--save-every", 2, "--sync-every", 1, "--step-ms", 1]
        seen = []
        with Job(self.program, 2, flags) as job:
            for _ in range(edits):
                job.await_step(newest_step() + 2)
                self.edit_control_file()
                seen.append(usage_of(job.pids()[0]))
        self.keep_saved_rows()
        check_flat(f"within a {engine} run", seen[: edits // 4], seen[-edits // 4 :])

    def report_of(self, *flags):
        words = [self.program, "run", "job.json", "--samples", len(self.rows), "--json", *flags]
        done = subprocess.run(list(map(str, words)), capture_output=True, timeout=10 * HANG_SECONDS)
        assert done.returncode == 0 and b"begins at sample" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    def check_commands_replay(self):
        self.report_of("--replay", "c", "--dump", "again")
        replayed = list(map(summary_of, take_rows("again")))
        assert replayed == self.rows, "the command's replay is not what was delivered"

    def check_replay_at(self, seq_len):
        """One loader seeks from each stretch of this length to the next."""
        from riffle import Loader

        fields = ["input_ids", "labels", "position_ids"]
        settings = {"journal": "c/journal.jsonl", "replay": True, "seq_len": seq_len, "batch": 1}
        with Loader("job.json", **settings, tensors="numpy", fields=[*fields, "sources"]) as loader:
            names = [source.name for source in loader.sources]
            for expected in (row for row in self.rows if row[2] == seq_len):
                if loader.position != expected[0]:
                    loader.seek(expected[0])
                batch = next(loader)
                row = {field: batch[field][0].tolist() for field in fields}
                row |= {"sample": expected[0], "source": names[batch["sources"][0]]}
                assert summary_of(row) == expected, f"the replay's {row} was not delivered"

    def check_stream(self):
        for seq_len in {row[2] for row in self.rows}:
            self.check_replay_at(seq_len)
        for told in self.report_of("--from", "c")["sources"]:
            source = self.sources[told["name"]]
            assert 0 < told["samples_given"] == source.samples, told
            assert told["tokens_given"] == source.tokens, told
            # Each restart cuts one epoch short.
            assert source.epochs <= told["epochs_given"] <= source.epochs + 1 + source.restart, told
            print(f"`{source.name}`: each label came once in each of {source.epochs} epochs")

    def run(self, restarts):
        for number in range(1, restarts + 1):
            self.run_until_killed()
            if number == min(restarts, EARLY_RESTARTS):
                self.check_commands_replay()
            if number % 25 == 0:
                print(f"restart {number}: sample {len(self.rows)}", file=sys.stderr, flush=True)
        for engine in ("collective", "direct"):
            self.run_long(engine, max(16, restarts // 4))
        for (ranks, engine), seen in sorted(self.usage.items()):
            if part := len(seen) // 4:
                check_flat(f"across {engine} runs on {ranks}", seen[:part], seen[-part:])
        self.check_stream()
        print("edits:", ", ".join(f"{count} {name}" for name, count in self.edits.most_common()))
        lines = Path("c/journal.jsonl").read_text().count("\n")
        print(f"{restarts} restarts, {lines} journal lines, {len(self.rows)} samples: all is well")


def main(program, restarts=500, seed=1):
    program = Path(program).resolve()
    os.environ.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")
    os.environ["RIFFLE_LIBRARY"] = str(program.parents[1] / "lib/libriffle.so")
    sys.path.append(str(Path(__file__).resolve().parents[2] / "runtime/python"))
    folder = tempfile.mkdtemp(prefix="riffle-soak-")
    print(f"working in {folder}, which stays if a check fails", file=sys.stderr)
    os.chdir(folder)
    Soak(program, int(seed)).run(int(restarts))
    shutil.rmtree(folder)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
