"""`device: cuda` on the GPU double, which aborts if a second GPU gets a context."""

import json
import sys
from pathlib import Path

import pytest
import torch
from programs import BUILD, run
from tokens import SCRIPTS, open_loader

import riffle

LIBRARY = BUILD / "lib/libriffle_library_on_double.so"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("counting")]

PRELUDE = f"""
import json, sys, threading
sys.path.insert(0, {str(SCRIPTS)!r})
import torch_on_the_double, torch, riffle
JOB = {{"seq_len": 8, "shuffle": "none", "sources": [{{"path": "counting.h5"}}]}}
"""


def python(code, **env):
    """What the code prints, as JSON on each line."""
    if not LIBRARY.exists():
        pytest.skip("built without CUDA")
    lines = run(sys.executable, "-c", PRELUDE + code, env={"RIFFLE_LIBRARY": LIBRARY, **env})
    return [json.loads(line) for line in lines.splitlines()]


def test_tensors_are_written_on_the_current_stream():
    code = """
with riffle.Loader(JOB, device="cuda:3") as loader:
    for _ in range(3):
        torch.cuda.use_new_stream()
        labels = next(loader)["labels"]
        print(json.dumps([labels.device, labels.tolist()]))
"""
    assert python(code) == [["cuda:3", list(range(8 * n + 1, 8 * n + 9))] for n in range(3)]


@pytest.mark.parametrize(
    "before, arguments, gpu",
    [
        ("torch.cuda.set_device(2)", "JOB, device='cuda'", 2),
        ("torch.cuda.set_device(2)", "JOB | {'device': 'CUDA'}", 2),
        ("torch.cuda.set_device(2)", "'job.yaml'", 2),
        ("torch.cuda.set_device(0)", "JOB, device='cuda'", 0),
        ("torch.cuda.set_device(2)", "'job.yaml', gpu='local'", 5),
        ("", "JOB, device='cuda'", 5),
    ],
)
def test_cuda_means_torchs_gpu_once_torch_has_one(before, arguments, gpu):
    Path("job.yaml").write_text("seq_len: 8\ndevice: cuda\nsources: [{path: counting.h5}]\n")
    code = f"""
{before}
loader = riffle.Loader({arguments})
print(json.dumps([next(loader)["labels"].device, torch.cuda.current_device()]))
"""
    contexts = 2 if "local" in arguments else 1
    assert python(code, SLURM_LOCALID=5, DOUBLE_CONTEXTS=contexts) == [[f"cuda:{gpu}", gpu]]


def test_batches_on_the_gpu_cannot_be_pinned():
    code = """
try:
    riffle.Loader(JOB, device="cuda", pin_memory=True)
except riffle.UsageError as error:
    print(json.dumps(str(error)))
"""
    assert "`pin_memory` is for batches on the CPU" in python(code)[0]


def test_the_finalizer_makes_no_context_on_the_thread_that_runs_it():
    code = """
loaders = [riffle.Loader(JOB, device="cuda:3")]
next(loaders[0])
alive = [torch_on_the_double.cuda.double_live_objects()]
thread = threading.Thread(target=loaders.clear)
thread.start(), thread.join()
print(json.dumps([*alive, torch_on_the_double.cuda.double_live_objects()]))
"""
    [[before, after]] = python(code)
    assert after == 4 < before  # the stand-in never frees its tensors


def test_the_reading_thread_finishes_before_cuda_shuts_down():
    slow_reads = {"FAULT": "slow", "FAULT_CALLS": "read", "FAULT_PATH": "counting.h5"}
    code = """
loader = riffle.Loader(JOB, device="cuda", shuffle="global", read_ahead="4Ki", read_threads=1)
print(len(next(loader)))
"""
    assert python(code, LD_PRELOAD=BUILD / "lib/libfaults.so", **slow_reads) == [2]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_the_real_library_says_that_there_is_no_gpu():
    with pytest.raises(riffle.Error, match="NVIDIA driver|without CUDA"):
        open_loader(device="cuda")
