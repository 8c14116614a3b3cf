"""The Python package's CUDA tensors equal its CPU tensors, beside all that torch does on a GPU."""

import ctypes
import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import machine
import pytest
import torch
from driver import launch
from ranks import with_nccl

import riffle

pytestmark = pytest.mark.gpus(1)
on_one_job = pytest.mark.parametrize("job", ["documents"], indirect=True)

TENSORS = ["input_ids", "labels", "position_ids", "loss_mask", "cu_seqlens", "samples", "sources"]
TENSORS += ["padding_mask", "cu_seqlens_padded"]
FIELDS = [*TENSORS, "label_count", "row_count", "max_seqlen"]
A_MILLISECOND = 2_000_000  # in the GPU's cycles, roughly


def assert_same(batches, job, **arguments):
    """The batches are all of the job's."""
    expected = list(riffle.Loader(job, fields=FIELDS, **arguments))
    assert len(batches) == len(expected) > 100
    assert all(batch[name].is_cuda for batch in batches for name in TENSORS)
    torch.testing.assert_close(batches, expected, rtol=0, atol=0, check_device=False)


def on_gpu(job, **arguments):
    return riffle.Loader(job, device="cuda", fields=FIELDS, **arguments)


def copied(batch):
    """By a kernel on the current stream, which shows what the tensors held at that point."""
    return {name: batch[name].clone() if name in TENSORS else batch[name] for name in batch}


@pytest.mark.parametrize("id_type", ["int64", "int32"])
def test_every_field(job, id_type):
    assert_same(list(on_gpu(job, id_type=id_type)), job, id_type=id_type)


@on_one_job
def test_aligned_labels(job):
    assert_same(list(on_gpu(job, labels="aligned")), job, labels="aligned")


@pytest.mark.parametrize("job", ["documents", "best_fit"], indirect=True)
@pytest.mark.parametrize("rank", range(3))
def test_each_sequence_cut_among_context_parallel_ranks(job, rank):
    split = {"layout": {"cp": 3}, "cp_split": "documents", "pad_documents_to": 6}
    split |= {"sources.web.eos": "none", "sources.chat.eos": "none", "rank": rank, "world_size": 3}
    assert_same(list(on_gpu(job, **split)), job, **split)


@on_one_job
def test_pinned_tensors_outlast_their_copies(job):
    batches = []
    torch.cuda._sleep(
        500 * A_MILLISECOND
    )  # so that the copies are still queued as batches are freed
    for batch in riffle.Loader(job, fields=FIELDS, pin_memory=True):
        assert all(batch[name].is_pinned() for name in TENSORS)
        batches.append(batch | {name: batch[name].cuda(non_blocking=True) for name in TENSORS})
    torch.cuda.synchronize()
    assert_same(batches, job)


def test_on_side_streams_that_lag_behind_the_host(job):
    loader, streams, batches = on_gpu(job), [torch.cuda.Stream() for _ in range(3)], []
    for number in itertools.count():
        with torch.cuda.stream(streams[number // 2 % 3]):
            torch.cuda._sleep(A_MILLISECOND)
            # The next batch gets this one's memory, so a write on another stream would be seen.
            if (batch := next(loader, None)) is None:
                break
            batches.append(copied(batch))
    torch.cuda.synchronize()
    assert_same(batches, job)


@on_one_job
def test_taking_a_batch_does_not_wait_for_the_gpu(job):
    loader = on_gpu(job, read_ahead="1Mi")
    next(loader)
    torch.cuda._sleep(2000 * A_MILLISECOND)
    for _ in range(20):
        next(loader)
    assert not torch.cuda.current_stream().query()


@on_one_job
def test_beside_a_graph_capture(job):
    def slowly(row):
        time.sleep(0.0002)

    loader, graph, side = on_gpu(job, transform=slowly), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    # torch may not allocate for another stream during a capture. This leaves it 2 MB for that one.
    with torch.cuda.stream(side):
        batches = [next(loader)]
    static = torch.zeros_like(batches[0]["labels"])
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        doubled = 2 * static
        with pytest.raises(riffle.UsageError, match="outside the graph"):
            next(loader)
        # The read-ahead thread copies rounds to the GPU all the while.
        with torch.cuda.stream(side):
            batches += itertools.islice(loader, 40)
    for batch in loader:
        static.copy_(batch["labels"])
        graph.replay()
        batches.append(batch | {"labels": doubled // 2})
    torch.cuda.synchronize()
    assert_same(batches, job)


@on_one_job
def test_beside_torch_compile(job):
    @torch.compile(mode="reduce-overhead")  # which captures a graph at its second call
    def masked(labels, mask):
        return torch.where(mask, labels.abs(), -100)

    batches = [b | {"labels": masked(b["labels"], b["loss_mask"]).clone()} for b in on_gpu(job)]
    assert_same(batches, job)


def context_of_this_thread():
    context = ctypes.c_void_p()
    assert machine.driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


@on_one_job
def test_other_threads_may_take_batches_and_close(job):
    loader = on_gpu(job)
    with ThreadPoolExecutor(1) as thread:
        assert_same(thread.submit(list, loader).result(), job)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(loader.close).result()
        assert thread.submit(context_of_this_thread).result() is None


def python(code, job, **env):
    prelude = "import sys, torch, riffle; job = sys.argv[1]\n"
    command = [sys.executable, "-c", prelude + code, job]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=120
    )


@on_one_job
@pytest.mark.parametrize(
    "allocator, sign",
    [
        ("expandable_segments:True", "torch.cuda.memory_snapshot()[0]['is_expandable']"),
        ("backend:cudaMallocAsync", "torch.cuda.get_allocator_backend() == 'cudaMallocAsync'"),
    ],
    ids=["expandable_segments", "cudaMallocAsync"],
)
def test_with_torchs_other_allocators(job, allocator, sign):
    code = f"""
batches = list(riffle.Loader(job, device="cuda", fields={FIELDS}))
assert {sign}
torch.save(batches, "batches.pt")
"""
    done = python(code, job, PYTORCH_CUDA_ALLOC_CONF=allocator)
    assert done.returncode == 0, done.stderr
    assert_same(torch.load("batches.pt"), job)


@on_one_job
def test_the_garbage_collector_may_close_a_loader_during_a_capture(job):
    code = """
loader, graph = riffle.Loader(job, device="cuda"), torch.cuda.CUDAGraph()
labels = next(loader)["labels"]
with torch.cuda.graph(graph):
    doubled = 2 * labels
    del loader
graph.replay()
assert doubled.equal(labels + labels) and not riffle._handle._open
"""
    done = python(code, job)
    assert (done.returncode, done.stderr) == (0, "")


@on_one_job
@pytest.mark.parametrize("module", ["sys", "ctypes.CDLL(None)"], ids=["python", "c"])
def test_exit_with_a_loader_still_open(job, module):
    """C's exit comes at once, while the read-ahead thread has a hundred rounds left to copy."""
    code = f"""
import ctypes
loader = riffle.Loader(job, device="cuda", epochs="endless", read_ahead="128Mi")
torch.cuda._sleep({100 * A_MILLISECOND})
next(loader)
loader.save("ckpt", 1)
{module}.exit(3)
"""
    done = python(code, job)
    assert (done.returncode, done.stderr) == (3, "")
    assert riffle.Loader(job).restore("ckpt") == 1


@on_one_job
@pytest.mark.gpus(2)
def test_no_other_gpu_than_torchs_gets_a_context(job):
    code = """
import threading
last = torch.cuda.device_count() - 1
torch.cuda.set_device(last)
loader = riffle.Loader(job, device="cuda")
assert {batch["labels"].device.index for batch in loader} == {last}
thread = threading.Thread(target=loader.close)
thread.start(), thread.join()
assert torch.cuda.current_device() == last
assert not any(map(torch._C._cuda_hasPrimaryContext, range(last)))
"""
    done = python(code, job, SLURM_LOCALID="0")
    assert done.returncode == 0, done.stderr


@on_one_job
def test_an_nccl_fanout_beside_torchs_collectives(job):
    pytest.importorskip("mpi4py", reason="Python's collective engine needs mpi4py")
    code = f"""
import os, sys, torch, torch.distributed as dist, riffle
mapped = open("/proc/self/maps").read().split()
os.environ["MPI4PY_LIBMPI"] = next(path for path in mapped if "/libmpi" in path)  # Riffle's
from mpi4py.MPI import COMM_WORLD as comm
os.environ["NCCL_LAUNCH_ORDER_IMPLICIT"] = "1"
torch.cuda.set_device(comm.rank % torch.cuda.device_count())
dist.init_process_group("nccl", f"file://{{os.getcwd()}}/store", rank=comm.rank, world_size=2)
gradients, batches, sums = torch.zeros(2**16, device="cuda"), [], []
settings = dict(device="cuda", fanout="nccl", layout=dict(tp=2), fields={FIELDS})
with riffle.Loader(sys.argv[1], comm=comm, **settings) as loader:
    for batch in loader:
        batches.append(batch)
        sums.append(dist.all_reduce(gradients, async_op=True))  # on a stream of torch's own
sums[-1].wait()
torch.save(batches, f"batches-{{comm.rank}}.pt")
dist.destroy_process_group()
"""
    words, options = with_nccl(sys.executable, "-c", code, job, ranks=2)
    done = launch(*words, **options)
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        assert_same(torch.load(f"batches-{rank}.pt"), job)
