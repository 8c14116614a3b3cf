"""What needs a process of its own: MPI, import orders, signals and exits."""

import json
import signal
import sys
from pathlib import Path

import pytest
from programs import BUILD, attempt, run
from tokens import SCRIPTS, open_loader

pytestmark = pytest.mark.usefixtures("counting")

PRELUDE = """
import os, signal, sys, threading, time
sys.modules["torch"] = None
import riffle
JOB = {"seq_len": 8, "sources": [{"path": "counting.h5"}]}
"""


def python(code, **fault):
    """`fault` is for tests/support/faults.c."""
    env = {**fault, "LD_PRELOAD": BUILD / "lib/libfaults.so"}
    return attempt(sys.executable, "-c", PRELUDE + code, env=env)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["riffle h5py torch", "torch h5py riffle"])
def test_beside_pips_h5py_and_torch(order):
    run(sys.executable, SCRIPTS / "beside_others.py", *order.split())


def test_under_mpirun_and_without_torch():
    launcher = ["mpirun", "-n", 3, "--bind-to", "none"]
    ranks = json.loads(run(*launcher, sys.executable, SCRIPTS / "with_mpi.py"))
    for way, engine in ("by the launcher", "direct"), ("by the communicator", "collective"):
        assert {(rank[way]["engine"], rank[way]["type"]) for rank in ranks} == {(engine, "ndarray")}
        assert sorted(n for rank in ranks for n in rank[way]["labels"]) == list(range(1, 8001))
    assert [rank["stop"] for rank in ranks] == [[False, True]] * 3
    assert all("mpi4py uses `Another MPI`" in rank["other MPI"] for rank in ranks)
    assert all("seed" in rank["other seed"] for rank in ranks)
    assert ["rank 2" in rank["bad key"] for rank in ranks[:2]] == [True, True]
    assert "did you mean `batch`" in ranks[2]["bad key"]
    assert len(list(Path("ckpt/step-1").iterdir())) == 3


def test_a_library_that_cannot_be_loaded_is_an_import_error():
    done = attempt(sys.executable, "-c", "import riffle", env={"RIFFLE_LIBRARY": "absent.so"})
    assert "ImportError: cannot load Riffle's library: absent.so" in done.stderr


STALL = {"FAULT": "stall", "FAULT_CALLS": "read", "FAULT_PATH": "counting.h5", "FAULT_AFTER": 500}
STALL |= {"FAULT_MARK": "stalled", "FAULT_CLOCK": "stalled"}

# A thread that runs while the loader waits shows that the GIL is free. The loader allocates for
# each try at a batch, so a second try after the stall has begun shows that it waits for that read.
AFTER_A_STALL = """
def send_once_stalled(number):
    while tries[0] < 2:
        time.sleep(0.05)
    os.kill(os.getpid(), number)

def count_try(buffers, allocate=riffle._buffers.Buffers.allocate):
    tries[0] += os.path.exists("stalled")
    return allocate(buffers)

def take_all(number, **settings):
    with riffle.Loader(JOB, **settings) as take_all.loader:
        threading.Thread(target=send_once_stalled, args=[number], daemon=True).start()
        for batch in take_all.loader:
            tries[0] = 0

tries = [0]
riffle._buffers.Buffers.allocate = count_try
"""


def test_ctrl_c_ends_a_wait_and_the_process():
    code = "signal.signal(signal.SIGINT, signal.default_int_handler); take_all(signal.SIGINT)"
    done = python(AFTER_A_STALL + code, **STALL)
    assert done.returncode == -signal.SIGINT and "riffle/_handle.py" in done.stderr


def test_a_signal_handler_may_save_during_a_wait_which_still_times_out():
    code = """
def save(*_):
    take_all.loader.save("ckpt", take_all.loader.position)
    take_all.loader.save_wait()
    print(take_all.loader.position, flush=True)
signal.signal(signal.SIGUSR1, save)
try:
    take_all(signal.SIGUSR1, timeout=2)
except TimeoutError:
    os._exit(7)
"""
    done = python(AFTER_A_STALL + code, **STALL)
    assert done.returncode == 7, done.stderr
    assert (loader := open_loader()).restore("ckpt") == loader.position == int(done.stdout) > 0


def test_saves_land_and_a_transform_stops_before_python_exits():
    code = """
loader = riffle.Loader(JOB, read_ahead="4Ki", transform=lambda row: time.sleep(0.001))
for step in range(100):
    next(loader)
loader.save("ckpt", 1)
"""
    done = python(code)
    assert (done.returncode, done.stderr) == (0, "")
    assert (loader := open_loader()).restore("ckpt") == 1 and loader.position == 100


def test_a_save_that_fails_at_exit_is_reported():
    code = 'loader = riffle.Loader(JOB); loader.save("ckpt", 1)'
    done = python(code, FAULT="eio", FAULT_CALLS="write", FAULT_PATH="ckpt")
    assert "ckpt" in done.stderr and "Input/output error" in done.stderr


@pytest.mark.parametrize("call", ["riffle.Loader(JOB)", "riffle.plan(JOB)"])
def test_opening_and_planning_raise_the_soft_limit_on_open_files(call):
    code = f"""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 900))
{call}
print(*resource.getrlimit(resource.RLIMIT_NOFILE))
"""
    assert python(code).stdout == "900 900\n"


@pytest.mark.parametrize("ending", ["loader.close()", "loader.quiesce()", "pass"])
def test_a_change_that_was_not_checked_yet_is_reported_at_the_end(ending):
    """The loader has no checks to spare for 200 files, and all of them are written over."""
    code = f"""
import numpy as np
os.mkdir("shards")
def write(shift):
    for number in range(200):
        with open(f"shards/{{number}}.bin", "r+b" if shift else "wb") as file:
            file.write((np.arange(80, dtype="u2") + shift + 2).tobytes())
        os.utime(f"shards/{{number}}.bin", (shift, shift))
write(0)
loader = riffle.Loader(JOB, sources=[{{"path": "shards", "dtype": "uint16"}}], read_ahead=0)
for _ in range(300):
    next(loader)
write(1)
print("written", flush=True)
{ending}
"""
    done = python(code)
    assert done.stdout == "written\n" and done.stderr.count(".bin: the file was changed") == 1
    assert done.returncode == (ending != "pass")
