"""Runs the command as a user would, and reads what it leaves.

Each function works in the current folder, which conftest.py makes new for each test. The tests in
tests/slurm and tests/gpu use this module too.
"""

import json
import os
import subprocess
import time
import uuid
from pathlib import Path

import h5py
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RIFFLE_BUILD", ROOT / "build"))
RIFFLE = BUILD / "bin/riffle"
SAMPLES = Path(os.environ.get("RIFFLE_SAMPLES", ROOT.parent / "shared/samples"))
HANG_SECONDS = 600  # far more than any test takes, even on a busy machine


def launch(*words, ranks=None, env=None, program=RIFFLE, **options):
    """Runs the program, under mpirun if `ranks` is given. `env` reaches its ranks alone."""
    env = {"OMPI_MCA_mpi_yield_when_idle": "1", **(env or {})}
    # Open MPI leaks, and a preloaded library comes before the sanitizer's.
    env["ASAN_OPTIONS"] = f"verify_asan_link_order=0:detect_leaks={int(not ranks)}"
    launcher = ["mpirun", "-n", ranks, "--bind-to", "none"] if ranks else []
    command = [*launcher, "env", *(f"{k}={v}" for k, v in env.items()), program, *words]
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=HANG_SECONDS,
        **options,
    )
    for sign in ("Sanitizer", "runtime error", "HDF5-DIAG", "gpu double"):
        assert sign not in done.stderr, done.stderr
    return done


def riffle(*words, **options):
    """The JSON report of a command that must succeed."""
    done = launch(*words, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def errors_in(done):
    lines = done.stderr.splitlines()
    return [s for s in lines if s.startswith("riffle: ") and not s.startswith("riffle: notice")]


def refusal(*words, status, **options):
    """The one error of a command that must fail."""
    done = launch(*words, **options)
    assert (done.returncode, len(errors_in(done)), done.stdout) == (status, 1, ""), done.stderr
    return errors_in(done)[0]


def slow_clock(until="never"):
    """The environment in which Riffle's clock all but stands still, until that file exists."""
    return {"LD_PRELOAD": BUILD / "lib/libfaults.so", "FAULT_CLOCK": until}


def fault(kind, calls, path, after=0, rank=None):
    """The environment for tests/support/faults.c, which describes the arguments.

    A test of a stall sets a short `timeout`. That begins to run only once the stall has begun.
    """
    mark = f"{Path.cwd()}-struck-{uuid.uuid4().hex}"  # beside the test's folder, and not in it
    env = {"FAULT": kind, "FAULT_CALLS": calls, "FAULT_PATH": path, "FAULT_AFTER": after}
    env |= {"FAULT_MARK": mark, "LD_PRELOAD": BUILD / "lib/libfaults.so"}
    env |= slow_clock(until=mark) if kind in ("stall", "stop") else {}
    return env if rank is None else {**env, "FAULT_RANK": rank}


def environment(env):
    """This process's environment with `env` added, as subprocess takes it."""
    return os.environ | {name: str(value) for name, value in env.items()}


def wait_for(condition, process):
    """Polls until `condition` holds. It fails if the process ends first, or seems to hang."""
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def write_h5(path, tokens, name="tokens", **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=tokens, **options)


def read_h5(path, name="tokens"):
    with h5py.File(path) as file:
        return file[name][:]


def settings(source, **job):
    """Writes job.json. `source` is a path, one entry or a list of entries."""
    source = {"path": str(source)} if isinstance(source, str | Path) else source
    sources = source if isinstance(source, list) else [source]
    Path("job.json").write_text(json.dumps({"seq_len": 16, **job, "sources": sources}))
    return "job.json"


def dumped(*prefixes):
    """The rows of all ranks, in the stream's order. A kill may leave half a last line."""
    files = [path for prefix in prefixes for path in Path().glob(f"{prefix}.*.jsonl")]
    lines = [line for path in files for line in path.read_text().split("\n")[:-1]]
    return sorted(map(json.loads, lines), key=lambda row: row["sample"])


def tokens_in(source, **job):
    """A source's tokens as the loader reads them, in stored order."""
    riffle("run", settings(source, shuffle="none", epochs=1, **job), "--dump", "stored")
    rows = dumped("stored")
    return rows[0]["input_ids"][:1] + [t for row in rows for t in row["labels"] if t != -100]


def sample_file(name):
    found = sorted(SAMPLES.rglob(name))
    if not found:
        pytest.skip(f"the public sample {name} is not in $RIFFLE_SAMPLES")
    return found[0]


def rows_of(source, ranks=None, **job):
    """The rows of one epoch in stored order, each as (inputs, labels, position ids)."""
    for old in Path().glob("rows.*.jsonl"):
        old.unlink()
    job = settings(source, **{"shuffle": "none", "epochs": 1, **job})
    riffle("run", job, "--dump", "rows", ranks=ranks)
    return [(row["input_ids"], row["labels"], row["position_ids"]) for row in dumped("rows")]


def run_refusal(source, status, **job):
    return refusal("run", settings(source, epochs=1, **job), status=status)
