"""`riffle run` under layouts, and under `device: cuda` on the GPU double."""

import ctypes
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, ROOT, dumped, errors_in, launch, refusal, riffle, settings, write_h5

ON_DOUBLE = BUILD / "bin/riffle_on_double"
CACHE = (BUILD / "CMakeCache.txt").read_text()
needs_cuda = pytest.mark.skipif(not ON_DOUBLE.exists(), reason="built without CUDA")
needs_nccl = pytest.mark.skipif(
    not ON_DOUBLE.exists() or re.search("NCCL_.*-NOTFOUND", CACHE) is not None,
    reason="built without NCCL",
)
CUDA = ["--set", "device=cuda"]
NCCL = [*CUDA, "--set", "fanout=nccl"]


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


needs_no_driver = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")


@pytest.fixture
def job():
    write_h5("web.h5", np.arange(4000, dtype="u2"))
    return settings({"path": "web.h5", "eos": 20}, batch=2, epochs=1, read_ahead="1Ki")


def layout(**sizes):
    return ["--set", f"layout={json.dumps(sizes)}"]


def test_context_parallel_ranks_get_megatrons_chunks(job):
    riffle("run", job, *layout(cp=4), "--set", "shuffle=none", "--dump", "rows", ranks=4)
    first, second = map(json.loads, Path("rows.0.jsonl").read_text().splitlines()[:2])
    assert (first["input_ids"], first["labels"]) == ([0, 1, 14, 15], [1, 2, 15, 16])
    assert second["position_ids"] == [0, 1, 9, 10]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--set", "engine=direct"],
        pytest.param(CUDA, marks=needs_cuda),
        pytest.param(NCCL, marks=needs_nccl),
    ],
    ids=["collective", "direct", "cuda", "nccl"],
)
def test_the_digest_is_the_same_through_changes_of_layout(job, flags):
    whole, total = riffle("run", job, "--digest"), {"digest": 0, "labels": 0}
    program = {"program": ON_DOUBLE} if "device=cuda" in flags else {}
    for stop, ranks, sizes in (80, 4, dict(tp=2)), (160, 6, dict(cp=2, pp=3)), (999, 4, dict(cp=4)):
        words = ["run", job, *flags, *layout(**sizes), "--samples", stop, "--ckpt", "c", "--digest"]
        report = riffle(*words, ranks=ranks, **program)
        total["digest"] += int(report["digest"], 16)
        total["labels"] += report["labels"]
    assert (total["digest"] % 2**64, total["labels"]) == (int(whole["digest"], 16), 3999)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        pytest.param(CUDA, marks=[needs_cuda, pytest.mark.slow]),
        pytest.param(NCCL, marks=needs_nccl),
    ],
    ids=["cpu", "cuda", "nccl"],
)
def test_the_report_is_the_same_when_each_sequence_is_cut(flags):
    ends = np.cumsum(np.arange(200) % 23)
    write_h5("web.h5", np.arange(ends[-1], dtype="u2"))
    write_h5("web.h5", np.r_[0, ends], "doc_offsets")
    Path("list.jsonl").write_text('{"document": 9}\n{"tokens": [300, 333]}\n')
    source = {"path": "web.h5", "packing": "documents", "exclude": "list.jsonl"}
    job = settings(source, batch=3, epochs=1, pad_documents_to=4, cp_split="documents")
    whole = riffle("run", job, "--digest")
    program = {"program": ON_DOUBLE} if flags else {}
    cut = riffle("run", job, *flags, *layout(cp=2), "--digest", ranks=2, **program)
    for key in "digest", "labels", "padding_tokens", "excluded_tokens":
        assert cut[key] == whole[key] != 0


@pytest.mark.parametrize(
    "flags, message",
    [
        (layout(tp=2), "`layout`: tp 2 x cp 1 x pp 1 does not divide the rank count of 3"),
        (layout(cp=3), "cp 3 cuts a row into 6 chunks, which does not divide `seq_len` 16"),
        ([*layout(cp=3), "--set", "seq_len=9"], "set `cp_split: contiguous`"),
        (layout(dp=3), "unknown key `dp`"),
        (["--set", "fanout=nccl"], "needs `device: cuda`"),
        ([*NCCL, *layout(tp=3), "--set", "engine=direct"], "`engine: collective`"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused_by_name(job, flags, message):
    assert message in refusal("run", job, *flags, status=2, ranks=3)


@needs_cuda
def test_a_dump_from_the_gpu_is_the_cpus(job):
    riffle("run", job, "--dump", "cpu")
    assert riffle("run", job, *CUDA, "--dump", "gpu", program=ON_DOUBLE)["device"] == "cuda"
    assert dumped("gpu") == dumped("cpu")


@needs_cuda
@needs_no_driver
@pytest.mark.parametrize("ranks", [None, 2])
def test_the_real_binary_says_that_there_is_no_driver(job, ranks):
    assert "no NVIDIA driver" in refusal("run", job, *CUDA, status=1, ranks=ranks)


@needs_cuda
@pytest.mark.parametrize(
    "env, message",
    [
        ({"DOUBLE_DRIVER": 11040}, "driver is for CUDA 11.4"),
        ({"DOUBLE_GPUS": 0, "CUDA_VISIBLE_DEVICES": ""}, "no GPU is visible"),
        ({"DOUBLE_FAIL": "expand_load"}, "CMAKE_CUDA_ARCHITECTURES"),
        ({"DOUBLE_FAIL": "cudaHostAlloc"}, "`read_ahead`"),
    ],
)
def test_what_else_a_node_may_lack(job, env, message):
    assert message in refusal("run", job, *CUDA, status=1, env=env, program=ON_DOUBLE)


@needs_nccl
def test_nccl_with_two_ranks_on_one_gpu(job):
    words = ["run", job, *NCCL, *layout(tp=2)]
    error = refusal(*words, status=1, ranks=2, env={"DOUBLE_GPUS": 1}, program=ON_DOUBLE)
    assert "a GPU of its own" in error and "`fanout: host`" in error


@needs_nccl
@pytest.mark.parametrize(
    "env, message",
    [
        ({"DOUBLE_NCCL": 22501}, "under NCCL 2.25, a broadcast can deadlock"),
        ({"NCCL_LAUNCH_ORDER_IMPLICIT": 0}, "with NCCL_LAUNCH_ORDER_IMPLICIT=1"),
        ({"NCCL_LAUNCH_ORDER_IMPLICIT": "true"}, "with NCCL_LAUNCH_ORDER_IMPLICIT=1"),
    ],
)
def test_an_nccl_that_may_launch_out_of_order_is_refused(job, env, message):
    words = ["run", job, *NCCL, *layout(tp=2)]
    error = refusal(*words, status=1, ranks=2, env=env, program=ON_DOUBLE)
    assert message in error and "`fanout: host`" in error


@needs_nccl
@pytest.mark.parametrize(
    "flags, function, rank",
    [
        (CUDA, "cudaMemcpyAsync", 0),
        (CUDA, "cudaMemcpyAsync", 3),
        (CUDA, "expand_launch", 1),
        (NCCL, "cudaMemcpyAsync", 2),
        (NCCL, "ncclBroadcast", 0),
        (NCCL, "ncclCommGetAsyncError", 3),
    ],
)
def test_a_gpu_fault_on_one_rank_ends_the_job_by_name(job, flags, function, rank):
    env = {"DOUBLE_FAIL": function, "DOUBLE_FAIL_AFTER": 9, "DOUBLE_FAIL_RANK": rank}
    done = launch("run", job, *flags, *layout(tp=2), ranks=4, env=env, program=ON_DOUBLE)
    cause = "NCCL" if function.startswith("nccl") else "CUDA"
    assert done.returncode == 1 and errors_in(done), done.stderr
    assert all(f"rank {rank}: {cause} cannot" in error for error in errors_in(done)), done.stderr


@needs_cuda
@pytest.mark.unsanitized
def test_the_double_is_not_in_the_library_and_the_kernel_is_vectorised():
    library = (BUILD / "lib/libriffle.so").read_bytes()
    assert b"riffle_expand" in library and b"gpu double" not in library
    nvcc = cached("CUDAToolkit_NVCC_EXECUTABLE")
    subprocess.run([nvcc, "-ptx", "-arch=sm_80", "-I", ROOT, ROOT / "cuda/expand.cu"], check=True)
    ptx = Path("expand.ptx").read_text()
    assert all(s in ptx for s in ("ld.global.v4.u16", "st.global.v2.u64", "st.global.v4.u32"))
    assert ".local" not in ptx


def cached(name, cache=CACHE):
    return Path(re.search(rf"^{name}:\w+=(.*)", cache, re.MULTILINE)[1])


def check_with_nccl_as_pip_has_it(has_library):
    """Runs a copy of cuda/check, with a second NCCL in NCCL_HOME, after CMake found the first."""
    for folder in "cuda", "base":
        shutil.copytree(ROOT / folder, folder)
    subprocess.run(["cmake", "-S", "cuda", "-B", "build/gpu"], check=True)
    for folder in "pip/include", "pip/lib":
        Path(folder).mkdir(parents=True)
    shutil.copy(cached("NCCL_INCLUDE_DIR") / "nccl.h", "pip/include")
    if has_library:
        Path("pip/lib/libnccl.so.2").symlink_to(cached("NCCL_LIBRARY"))
    return launch(program="cuda/check", env={"NCCL_HOME": Path("pip").resolve()})


@pytest.mark.slow
@needs_nccl
@needs_no_driver
@pytest.mark.unsanitized
def test_the_gpu_checks_build_from_cuda_and_base_alone_with_the_nccl_that_is_named():
    done = check_with_nccl_as_pip_has_it(has_library=True)
    assert done.returncode == 77 and "SKIPPED: this node has no NVIDIA" in done.stdout, done.stderr
    library = cached("NCCL_LIBRARY", Path("build/gpu/CMakeCache.txt").read_text())
    assert library == Path("pip/lib").resolve() / "libnccl.so.2"
    headers = next(Path("build/gpu").rglob("fanout.c.o.d")).read_text()
    assert re.findall(r"\S*/nccl\.h", headers) == [str(Path("pip/include/nccl.h").resolve())]


@pytest.mark.slow
@needs_nccl
@pytest.mark.unsanitized
def test_the_gpu_checks_fail_without_nccl():
    done = check_with_nccl_as_pip_has_it(has_library=False)
    assert done.returncode == 1 and "The checks need NCCL" in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_build_without_cuda_says_so(job):
    flags = ["-DRIFFLE_CUDA=OFF", "-DRIFFLE_WERROR=ON", "-DCMAKE_BUILD_TYPE=Debug"]
    subprocess.run(["cmake", "-S", ROOT, "-B", "b", *flags], check=True)
    subprocess.run(["cmake", "--build", "b", "-j2", "-t", "riffle", "riffle_command"], check=True)
    assert "built without CUDA" in refusal("run", job, *CUDA, status=1, program="b/bin/riffle")
    assert riffle("run", job, program="b/bin/riffle")["labels"] == 3999
