"""Kills, resizes and reweights a job again and again, and then checks its whole stream.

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
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

SOURCES = {"web": "concat", "code": "concat", "books": "best_fit", "chat": "documents"}
HANG_SECONDS = 300
# What a rank may gain. Malloc's arenas and a save in progress come and go.
SLACK = {"KiB": 4096, "files": 4}


def write_sources():
    lengths = np.random.default_rng(0).integers(1, 40, 150)
    for number, name in enumerate(SOURCES):
        with h5py.File(f"{name}.h5", "w") as file:
            file["tokens"] = np.arange(lengths.sum(), dtype="u2") + 10000 * number
            file["doc_offsets"] = np.cumsum([0, *lengths]).astype("u8")


def write_settings(path, weights):
    sources = [
        {"name": name, "path": f"{name}.h5", "packing": SOURCES[name], "weight": weight}
        for name, weight in weights.items()
    ]
    job = {"seq_len": 16, "seed": 5, "keep": 2, "read_ahead": "4Ki", "sources": sources}
    Path(path).write_text(json.dumps(job))


def take_rows(prefix):
    """(sample, source, hash) of each row, in order. A kill may leave half a last line."""
    rows = []
    for path in Path().glob(f"{prefix}.*.jsonl"):
        for row in map(json.loads, path.read_text().split("\n")[:-1]):
            ids = (*row["input_ids"], *row["labels"], *row["position_ids"])
            rows.append((row["sample"], row["source"], hash(ids)))
        path.unlink()
    return sorted(rows)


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
    return {
        "KiB": int(status.split("RssAnon:")[1].split()[0]),
        "files": len(os.listdir(f"/proc/{pid}/fd")),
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
        self.rows, self.usage = [], {}

    def draw_weights(self):
        weights = {name: self.random.randrange(10) for name in SOURCES}
        return {**weights, self.random.choice(list(SOURCES)): self.random.randint(1, 9)}

    def edit_control_file(self):
        Path("control.new").write_text(json.dumps({"weights": self.draw_weights()}))
        os.replace("control.new", "control.yaml")

    def keep_saved_rows(self):
        """Rows past the checkpoint are lost with the model, and come again."""
        position = newest_checkpoint()[2]
        self.rows += [row for row in take_rows("rows") if row[0] < position]
        assert len(self.rows) == position, f"{len(self.rows)} rows before position {position}"

    def run_until_killed(self):
        draw = self.random
        if draw.random() < 0.2:
            write_settings("job.json", self.draw_weights())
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

    def rows_of(self, settings, count, *flags):
        words = [self.program, "run", settings, "--samples", count, "--dump", "again", *flags]
        done = subprocess.run(list(map(str, words)), capture_output=True, timeout=HANG_SECONDS)
        assert done.returncode == 0 and b"begins at sample" not in done.stderr, done.stderr
        return take_rows("again")

    def check_stream(self):
        assert [row[0] for row in self.rows] == list(range(len(self.rows))), "a gap or a repeat"
        replayed = self.rows_of("job.json", len(self.rows), "--replay", "c")
        assert replayed == self.rows, "the journal's replay is not what was delivered"
        for name in SOURCES:
            given = [row[2] for row in self.rows if row[1] == name]
            write_settings("alone.json", {name: 1})
            order = [row[2] for row in self.rows_of("alone.json", len(given))]
            assert given and given == order, f"`{name}` gave no gapless prefix of its order"
            print(f"`{name}`: {len(given)} samples, a gapless prefix of its order")

    def run(self, restarts):
        write_sources()
        write_settings("job.json", dict.fromkeys(SOURCES, 1))
        for number in range(1, restarts + 1):
            self.run_until_killed()
            if number % 25 == 0:
                print(f"restart {number}: sample {len(self.rows)}", file=sys.stderr, flush=True)
        for engine in ("collective", "direct"):
            self.run_long(engine, max(16, restarts // 4))
        for (ranks, engine), seen in sorted(self.usage.items()):
            if part := len(seen) // 4:
                check_flat(f"across {engine} runs on {ranks}", seen[:part], seen[-part:])
        self.check_stream()
        lines = Path("c/journal.jsonl").read_text().count("\n")
        print(f"{restarts} restarts, {lines} journal lines, {len(self.rows)} samples: all is well")


def main(program, restarts=500, seed=1):
    program = Path(program).resolve()
    os.environ.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")
    folder = tempfile.mkdtemp(prefix="riffle-soak-")
    print(f"working in {folder}, which stays if a check fails", file=sys.stderr)
    os.chdir(folder)
    Soak(program, int(seed)).run(int(restarts))
    shutil.rmtree(folder)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
