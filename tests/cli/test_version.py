"""`riffle --version` names what is in use."""

import re
import subprocess
from pathlib import Path

from driver import RIFFLE, ROOT, launch, refusal, riffle


def output_of(*words):
    return subprocess.check_output(words, text=True)


def test_it_agrees_with_the_header_the_launcher_the_library_and_the_cpu():
    found = riffle("--version")
    header = (ROOT / "runtime/include/riffle.h").read_text()
    assert f'RIFFLE_VERSION "{found["riffle"]}"' in header
    assert re.search(r"\d+\.\d+\.\d+", output_of("mpirun", "--version"))[0] in found["mpi"]
    assert "\n" not in found["mpi"] and "," not in found["mpi"]
    hdf5 = re.search(r"/\S*/libhdf5(?!\w*_hl)[^/\s]*(?= \()", output_of("ldd", RIFFLE))[0]
    assert f"HDF5 library version: {found['hdf5']}".encode() in Path(hdf5).read_bytes()
    features = Path("/proc/cpuinfo").read_text().split()
    kernels = {"avx512bw": "avx512", "avx2": "avx2", "asimd": "neon"}
    assert found["kernels"] == next((kernels[f] for f in kernels if f in features), "scalar")

    lines = launch("--version").stdout.splitlines()
    assert lines[0] == f"riffle {found['riffle']}"
    assert [re.split(": +", line)[0] for line in lines[1:]] == [
        "MPI",
        "HDF5",
        "CUDA",
        "vector kernels",
    ]
    assert lines[1].endswith(found["mpi"]) and lines[2].endswith(f"{found['hdf5']}, parallel")


def test_it_names_the_cuda_of_the_build():
    cache = (RIFFLE.parents[1] / "CMakeCache.txt").read_text()
    nvcc = re.search(r"^CUDAToolkit_NVCC_EXECUTABLE:\w+=(.*)", cache, re.MULTILINE)
    has_cuda = (RIFFLE.parents[1] / "cuda").exists()
    expected = has_cuda and re.search(r"release (\d+\.\d+)", output_of(nvcc[1], "--version"))[1]
    assert riffle("--version")["cuda"] == (expected or None)


def test_one_rank_prints_it_and_other_words_are_refused():
    assert launch("--version", ranks=2).stdout == launch("--version").stdout
    assert "riffle --version [--json]" in refusal("--version", "--yaml", status=2)
