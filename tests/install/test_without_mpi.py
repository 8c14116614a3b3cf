"""A build without MPI gives the streams and checkpoints of the one with it, and refuses the rest.

The tests run on the build in build/no-mpi, which also lacks liblzf, and on the wheel that
RIFFLE_WHEEL names.
"""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from programs import BUILD, ROOT, attempt, run

JOB = """
seq_len: 8
batch: 2
seed: 5
sources: [{name: low, path: low.h5, weight: 2}, {name: high, path: high.h5, weight: 1}]
"""
REMEDY = "load the modules of MPI and parallel HDF5, and run `pip install"


@dataclass
class Riffle:
    command: Path
    python: Path
    env: dict

    @staticmethod
    def in_build(folder):
        env = {"RIFFLE_LIBRARY": folder / "lib/libriffle.so"}
        return Riffle(folder / "bin/riffle", sys.executable, env)


WITH_MPI = Riffle.in_build(BUILD)
WITHOUT_MPI = Riffle.in_build(BUILD / "no-mpi")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    venv, env = tmp_path_factory.mktemp("venv"), {"PYTHONPATH": None, "RIFFLE_LIBRARY": None}
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-deps", os.environ["RIFFLE_WHEEL"], env=env)
    # Borrows pip's torch and h5py from the environment of the tests: they take gigabytes.
    (packages,) = venv.glob("lib/*/site-packages")
    borrowed = [path for path in sys.path if Path(path).name == "site-packages"]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    return Riffle(venv / "bin/riffle", venv / "bin/python", env)


@pytest.fixture(params=["build", pytest.param("wheel", marks=pytest.mark.matrix)])
def riffle(request):
    return WITHOUT_MPI if request.param == "build" else request.getfixturevalue("wheel")


@pytest.fixture(autouse=True)
def job(in_own_folder):
    for name, first, options in ("low", 0, {}), ("high", 10000, {"compression": "gzip"}):
        with h5py.File(f"{name}.h5", "w") as file:
            file.create_dataset("tokens", data=np.arange(first, first + 2001), **options)
    Path("job.yaml").write_text(JOB)


def stream(*command, samples, folder, env=None):
    """The rows that this run gave, in the order of the stream, and its last checkpoint."""
    flags = "--samples", samples, "--ckpt", folder, "--dump", "rows", "--json"
    step = json.loads(run(*command, "run", "job.yaml", *flags, env=env))["step"]
    rows = []
    for dump in Path().glob("rows.*.jsonl"):
        rows += map(json.loads, dump.read_text().splitlines())
        dump.unlink()
    saved = json.loads(Path(folder, f"step-{step}/rank-0.json").read_text())
    return sorted(rows, key=lambda row: row["sample"]), saved


def test_a_run_may_move_between_the_two_builds(riffle):
    on_two = "mpirun", "-n", 2, WITH_MPI.command
    whole, _ = stream(*on_two, samples=120, folder="whole")
    parts = [
        stream(riffle.command, samples=40, folder="moved", env=riffle.env),
        stream(*on_two, samples=80, folder="moved"),
        stream(riffle.command, samples=120, folder="moved", env=riffle.env),
    ]
    assert len(whole) == 120 and [row for rows, _ in parts for row in rows] == whole
    saved = parts[0][1], stream(WITH_MPI.command, samples=40, folder="c")[1]
    for file in saved:
        del file["reader"], file["checksum"]  # these depend on how long the reads took
    assert saved[0] == saved[1]


def test_both_builds_pack_the_same_bytes_even_if_an_open_fails_once(riffle):
    """The wheel has HDF5 2, whose defaults and handling of errors differ."""
    run(WITH_MPI.command, "pack", "expected.h5", "high.h5")
    fault = {"FAULT": "eio", "FAULT_CALLS": "open", "FAULT_PATH": "high.h5", "FAULT_TIMES": 1}
    fault["LD_PRELOAD"] = BUILD / "lib/libfaults.so"
    for after in range(4):
        env = riffle.env | fault | {"FAULT_AFTER": after, "FAULT_MARK": f"struck.{after}"}
        run(riffle.command, "pack", "--force", "packed.h5", "high.h5", env=env)
        assert Path(f"struck.{after}").exists()
        assert Path("packed.h5").read_bytes() == Path("expected.h5").read_bytes()


def test_a_dataset_of_an_unknown_version_asks_for_a_newer_hdf5(riffle):
    """HDF5 2, which the wheel has, gives that failure another code."""
    with h5py.File("new.h5", "w", libver=("earliest", "v110")) as file:
        address = file.create_dataset("tokens", data=np.arange(90)).id.get_offset()
    layout = b"\3\1" + address.to_bytes(8, "little")
    Path("new.h5").write_bytes(Path("new.h5").read_bytes().replace(layout, b"\x09" + layout[1:]))
    result = attempt(riffle.command, "verify", "new.h5", env=riffle.env)
    assert result.returncode != 0 and "needs a newer HDF5" in result.stdout + result.stderr


def torchrun(riffle):
    """What each of the two ranks saw."""
    launcher = [riffle.python, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    on_loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    on_loopback += ["--local-addr", "127.0.0.1"]
    script = Path(__file__).with_name("on_two_ranks.py")
    run(*launcher, *on_loopback, script, env=riffle.env | {"GLOO_SOCKET_IFNAME": "lo"})
    return [json.loads(Path(f"seen.{rank}.json").read_text()) for rank in range(2)]


def test_ranks_under_torchrun_work_together(riffle):
    stream(WITH_MPI.command, samples=20, folder="ckpt")
    ranks = torchrun(riffle)
    for seen in ranks:
        assert "seed" in seen["refusal"] and seen["stops"] and not seen["has_mpi"]
    assert sorted(path.name for path in Path("ckpt/step-15").iterdir()) == [
        "rank-0.json",
        "rank-1.json",
    ]

    # The build with MPI replays the journal, with its change of weights, and resumes the save.
    run(WITH_MPI.command, "run", "job.yaml", "--replay", "ckpt", "--samples", 60, "--dump", "all")
    replayed = [json.loads(line) for line in Path("all.0.jsonl").read_text().splitlines()]
    rows = sorted(row for seen in ranks for row in seen["rows"])
    assert rows == [[row["sample"], row["input_ids"]] for row in replayed[20:40]]
    assert stream(WITH_MPI.command, samples=60, folder="ckpt")[0] == replayed[40:]


def test_a_communicator_is_refused_with_the_remedy(riffle):
    script = "import riffle; from mpi4py import MPI; riffle.Loader('job.yaml', comm=MPI.COMM_WORLD)"
    done = attempt("mpirun", "-n", 1, riffle.python, "-c", script, env=riffle.env)
    assert "UsageError: this build of Riffle has no MPI" in done.stderr and REMEDY in done.stderr


def test_several_processes_of_the_command_are_refused_with_the_remedy(riffle):
    pack = riffle.command, "pack", "text.h5", ROOT / "LICENSE"
    in_slurm = {"SLURM_STEP_NUM_TASKS": 2}
    for done in (
        attempt("mpirun", "-n", 2, *pack, env=riffle.env),
        attempt(*pack, env=riffle.env | in_slurm),
        attempt(*pack, env=riffle.env | {"PMIX_RANK": 0}),
    ):
        assert done.returncode == 2 and REMEDY in done.stderr and not Path("text.h5").exists()
    run(*pack, env=riffle.env | {"SLURM_STEP_NUM_TASKS": 1, "PMIX_RANK": 0})
    assert Path("text.h5").exists()


def test_plan_expects_the_direct_engine(riffle):
    plan = json.loads(run(riffle.command, "plan", "job.yaml", "--json", env=riffle.env))
    assert plan["engine"] == "direct"
    assert {source["read_by"] for source in plan["sources"]} == {"independent"}


def test_python_exits_although_a_read_has_stalled_inside_hdf5(riffle):
    """A serial HDF5 is usually thread-safe, and then has a lock of its own. It alone reads szip."""
    with h5py.File("slow.h5", "w") as file:
        file.create_dataset("tokens", data=np.arange(400001), chunks=(200,), compression="szip")
    script = """
import sys
sys.modules["torch"] = None
import riffle
loader = riffle.Loader(seq_len=8, timeout=2, sources=[{"path": "slow.h5"}])
try:
    for batch in loader:
        pass
except riffle.Error as error:
    sys.exit(str(error))
"""
    stall = {"FAULT": "stall", "FAULT_CALLS": "read", "FAULT_PATH": "slow.h5", "FAULT_AFTER": 500}
    stall |= {"FAULT_MARK": "mark", "FAULT_CLOCK": "mark", "LD_PRELOAD": BUILD / "lib/libfaults.so"}
    done = attempt(riffle.python, "-c", script, env=riffle.env | stall, timeout=120)
    assert done.returncode == 1 and "a read has not ended" in done.stderr


@pytest.mark.parametrize("is_ragged", [False, True])
def test_without_liblzf_a_file_that_needs_it_says_so(is_ragged):
    with h5py.File("low.h5", "w") as file:
        kind = h5py.vlen_dtype("u2") if is_ragged else "u2"
        tokens = file.create_dataset("tokens", (900,), kind, compression="lzf")
        for i in range(900):
            tokens[i] = [1, 2, 3] if is_ragged else i % 7
    for words in ("inspect", "low.h5"), ("run", "job.yaml", "--samples", 4):
        done = attempt(WITHOUT_MPI.command, *words, env={"HDF5_PLUGIN_PATH": Path.cwd()})
        assert done.returncode == 1 and "low.h5" in done.stderr
        assert "built without liblzf; install liblzf" in done.stderr


@pytest.mark.matrix
@pytest.mark.parametrize("order", ["riffle h5py torch", "torch h5py riffle"])
def test_the_wheel_works_beside_h5py_and_torch(wheel, order):
    script = ROOT / "tests/python/scripts/beside_others.py"
    run(wheel.python, script, *order.split(), env=wheel.env)


def test_the_version_says_that_it_has_no_mpi(riffle):
    assert json.loads(run(riffle.command, "--version", "--json"))["mpi"] is None
    text = run(riffle.command, "--version")
    assert "MPI:            not in this build\n" in text and ", serial\n" in text
