"""The wheel that RIFFLE_WHEEL names, on a root file system that has only glibc 2.28 and Python.

`./dev wheel` runs these. They need a mount namespace, and so root or user namespaces.
"""

import io
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from programs import ROOT, attempt, run

pytestmark = pytest.mark.matrix

GLIBC = ROOT / "build/wheel/tools/x86_64-conda-linux-gnu/sysroot/lib64"
PYTHON = "3.10"  # the oldest that Riffle supports
# Beside glibc, what the manylinux standard lets a wheel expect of the system.
SYSTEM_LIBRARIES = ["libz.so.1", "libstdc++.so.6", "libgcc_s.so.1"]
ENTER = """
for folder in dev proc; do mount --rbind /$folder "$0/$folder" || exit; done
exec unshare --root "$0" --wd /work "$@"
"""


@pytest.fixture(scope="module")
def wheel():
    return zipfile.ZipFile(os.environ["RIFFLE_WHEEL"])


class Root:
    def __init__(self, folder):
        self.folder, self.work = folder, folder / "work"

    def attempt(self, *words):
        namespace = "unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])
        bare = dict.fromkeys(os.environ) | {"PATH": "/usr/bin:/bin", "HOME": "/home"}
        return attempt(*namespace, "sh", "-c", ENTER, self.folder, *words, env=bare)

    def run(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def riffle(self, *words):
        return json.loads(self.run("/venv/bin/riffle", *words, "--json"))

    def python(self, script):
        return json.loads(self.run("/venv/bin/python", "-c", script))


@pytest.fixture(scope="module")
def root(tmp_path_factory, wheel):
    root = Root(tmp_path_factory.mktemp("root"))
    for name in "dev", "proc", "tmp", "home", "work":
        (root.folder / name).mkdir()
    shutil.copytree(GLIBC, root.folder / "lib64", symlinks=True)
    python = root.folder / "python"
    from_conda = "--override-channels", "-c", "conda-forge", f"python={PYTHON}", "pip", "libstdcxx"
    run("micromamba", "create", "-q", "-y", "-p", python, *from_conda)
    for name in SYSTEM_LIBRARIES:
        shutil.copy(python / "lib" / name, root.folder / "lib64")
    unwanted = re.compile(r"lib(mpi|hdf5|yaml|jansson|xxhash|lzf).*|(.*-)?(gcc|cc|clang)")
    assert [path for path in root.folder.rglob("*") if unwanted.fullmatch(path.name)] == []

    target = ["--python-version", PYTHON, "--only-binary", ":all:"]
    target += ["--platform", "manylinux_2_28_x86_64", "--platform", "manylinux2014_x86_64"]
    wheels = root.folder / "wheels"
    run(sys.executable, "-m", "pip", "download", *target, "-d", wheels, wheel.filename)
    root.run("/python/bin/python", "-m", "venv", "/venv")
    root.run("/venv/bin/pip", "install", "--no-index", "-f", "/wheels", "riffle-loader")
    assert root.python("import os; print(os.confstr('CS_GNU_LIBC_VERSION')[6:])") == 2.28
    yield root
    shutil.rmtree(root.folder)


def binaries(wheel):
    for name in wheel.namelist():
        if (content := wheel.read(name)).startswith(b"\x7fELF"):
            yield name, ELFFile(io.BytesIO(content))


def test_no_symbol_needs_more_than_the_glibc_in_its_name(wheel):
    assert wheel.filename.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    needed = {
        tuple(map(int, version.name.removeprefix("GLIBC_").split(".")))
        for _, binary in binaries(wheel)
        for _, versions in binary.get_section_by_name(".gnu.version_r").iter_versions()
        for version in versions
        if version.name.startswith("GLIBC_")
    }
    assert (2, 17) <= max(needed) <= (2, 28)


def test_it_loads_nothing_from_where_it_was_built(wheel):
    for name, binary in binaries(wheel):
        for tag in binary.get_section_by_name(".dynamic").iter_tags():
            paths = getattr(tag, "rpath", None) or getattr(tag, "runpath", "$ORIGIN")
            assert all(path.startswith("$ORIGIN") for path in paths.split(":")), name
        assert b"tools/lib/hdf5/plugin" not in wheel.read(name)


def test_each_bundled_library_has_its_licence(wheel):
    (index,) = [name for name in wheel.namelist() if name.endswith("/bundled/index.tsv")]
    package_of = dict(line.split("\t")[:2] for line in wheel.read(index).decode().splitlines())
    bundled = [Path(name).name for name, _ in binaries(wheel) if ".libs/" in name]
    has_cuda = b"libcuda.so" in wheel.read("riffle/libriffle.so")
    assert has_cuda == bool(shutil.which("nvcc"))
    texts = {}
    for library in bundled + ["libcudart_static.a"] * has_cuda:
        folder = index.removesuffix("index.tsv") + package_of[library] + "/"
        files = [name for name in wheel.namelist() if name.startswith(folder)]
        texts[package_of[library]] = b"".join(map(wheel.read, files))
    assert all(b"copyright" in text.lower() for text in texts.values())
    assert b"The HDF Group" in texts["hdf5"] and b"Lehmann" in texts["liblzf"]


def test_it_packs_inspects_streams_and_resumes(root):
    np.arange(4001, dtype="<u2").tofile(root.work / "ids.bin")
    root.riffle("pack", "ids.h5", "ids.bin", "--dtype", "uint16")
    with h5py.File(root.work / "ids.h5") as file:
        assert file["tokens"][:].tolist() == list(range(4001))
    assert root.riffle("inspect", "ids.h5")["tokens"] == 4001
    root.riffle("verify", "ids.h5")

    (root.work / "job.yaml").write_text("{seq_len: 8, epochs: 1, sources: [{path: ids.h5}]}")
    root.riffle("run", "job.yaml", "--samples", 200, "--ckpt", "ckpt", "--dump", "first")
    lines = (root.work / "first.0.jsonl").read_text().splitlines()
    first = [label for line in lines for label in json.loads(line)["labels"]]
    step, rest = root.python("""
import json, riffle
with riffle.Loader("job.yaml", batch=3) as loader:
    step = loader.restore("ckpt")
    labels = [int(n) for batch in loader for n in batch["labels"].flat if n != -100]
print(json.dumps([step, labels]))
""")
    assert step == 200 and len(first) == 1600
    assert sorted(first + rest) == list(range(1, 4001)) != first + rest


@pytest.mark.parametrize("compression", ["gzip", "lzf", "szip"])
def test_it_reads_the_newest_format_of_hdf5(root, compression):
    assert h5py.version.hdf5_version_tuple >= (2,), "this h5py writes only older formats"
    with h5py.File(root.work / "new.h5", "w", libver="latest") as file:
        tokens = np.arange(801, dtype="u4")
        file.create_dataset("tokens", data=tokens, chunks=(200,), compression=compression)
    labels = root.python("""
import riffle
loader = riffle.Loader(seq_len=8, epochs=1, shuffle="none", sources=[{"path": "new.h5"}])
print([int(n) for batch in loader for n in batch["labels"].flat])
""")
    assert labels == list(range(1, 801))


def test_the_command_works_after_an_install_for_one_user(root):
    root.run(
        "/python/bin/python",
        "-m",
        "pip",
        "install",
        "--user",
        "--no-index",
        "--no-deps",
        "-f",
        "/wheels",
        "riffle-loader",
    )
    assert root.run("/home/.local/bin/riffle", "--version").startswith("riffle ")


def test_without_a_driver_asking_for_a_gpu_is_an_error(root):
    (root.work / "bytes.bin").write_bytes(bytes(100))
    job = "{seq_len: 8, device: cuda, sources: [{path: bytes.bin, dtype: uint8}]}"
    (root.work / "gpu.yaml").write_text(job)
    done = root.attempt("/venv/bin/riffle", "run", "gpu.yaml", "--samples", 1)
    assert done.returncode in (1, 2)
    assert ("driver" if shutil.which("nvcc") else "without CUDA") in done.stderr
