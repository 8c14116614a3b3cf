"""Builds the self-contained wheel into dist/. Run it through `./dev wheel`.

It compiles Riffle without MPI against an old glibc, has auditwheel copy in the libraries and check
every symbol's version, and adds the licences of those libraries.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
WORK = ROOT / "build/wheel"
TOOLS = WORK / "tools"
PLATFORM = "manylinux_2_28_x86_64"
TARGET = "x86_64-conda-linux-gnu"

# Where NVIDIA's installer, its Debian packages and its pip packages put the licence.
CUDA_LICENCES = [
    "EULA.txt",
    "LICENSE",
    "../../share/doc/cuda-cudart-*/copyright",
    "../share/doc/nvidia-cuda-toolkit/copyright",
    "*/nvidia_cuda_runtime-*.dist-info/licenses/*",
    "../../nvidia_cuda_runtime-*.dist-info/licenses/*",
]


def run(*words: str | Path, env: dict[str, str] | None = None) -> None:
    if subprocess.run(words, env=os.environ | (env or {}), stdout=sys.stderr).returncode != 0:
        sys.exit(f"wheel: this failed: {' '.join(map(str, words))}")


def run_module(*words: str | Path, env: dict[str, str] | None = None) -> None:
    run(sys.executable, "-m", *words, env=env)


def install_tools() -> None:
    wanted, installed = HERE / "tools.yml", TOOLS / "tools.yml"
    if installed.exists() and installed.read_text() == wanted.read_text():
        return
    shutil.rmtree(WORK, ignore_errors=True)
    run("micromamba", "create", "-q", "-y", "-p", TOOLS, "-f", wanted)
    # Only micromamba's cache has the licences, and that may be cleaned before the next build.
    for record in TOOLS.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        licences = Path(package["extracted_package_dir"], "info/licenses")
        if licences.is_dir():
            shutil.copytree(licences, TOOLS / "licences" / package["name"])
    shutil.copy(wanted, installed)


def find_cuda_licence(nvcc: str) -> Path:
    if named := os.environ.get("CUDA_LICENSE"):
        return Path(named)
    toolkit = Path(nvcc).resolve().parents[1]
    for pattern in CUDA_LICENCES:
        for found in sorted(toolkit.glob(pattern)):
            return found
    sys.exit(
        f"wheel: CUDA's runtime goes into the wheel, but {toolkit} has no licence for it; name the "
        "file in CUDA_LICENSE, or take nvcc off the PATH"
    )


def compile_riffle(folder: Path, nvcc: str | None) -> Path:
    options = {
        "RIFFLE_MPI": "OFF",
        "RIFFLE_LZF": "ON",
        "RIFFLE_CUDA": "ON" if nvcc else "OFF",
        "CMAKE_PREFIX_PATH": TOOLS,
        "HDF5_ROOT": TOOLS,
        # Or CMake would find this machine's librt and libdl, which are of a newer glibc.
        "CMAKE_LIBRARY_PATH": TOOLS / TARGET / "sysroot/usr/lib",
    }
    env = {
        "CC": str(TOOLS / f"bin/{TARGET}-gcc"),
        "CUDAHOSTCXX": str(TOOLS / f"bin/{TARGET}-g++"),
        "CFLAGS": "",  # such as -march=native
        "LDFLAGS": f"-Wl,-rpath-link,{TOOLS}/lib",
        "PKG_CONFIG": str(TOOLS / "bin/pkg-config"),
        "PKG_CONFIG_PATH": str(TOOLS / "lib/pkgconfig"),
        "CMAKE_BUILD_PARALLEL_LEVEL": os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL")
        or str(os.cpu_count()),
        "SKBUILD_BUILD_DIR": str(WORK / "cmake"),
        "SKBUILD_CMAKE_DEFINE": ";".join(f"{name}={value}" for name, value in options.items()),
    }
    flags = "-q", "--disable-pip-version-check", "--no-deps", "--no-build-isolation"
    run_module("pip", "wheel", *flags, "-w", folder, ROOT, env=env)
    return next(folder.glob("*.whl"))


def bundle_libraries(wheel: Path, folder: Path) -> Path:
    """auditwheel gives each copy a name of its own, so that h5py's HDF5 never takes its place. It
    fails if any symbol needs a newer glibc than PLATFORM has."""
    env = {"PATH": f"{TOOLS}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{TOOLS}/lib"}
    flags = "--plat", PLATFORM, "--only-plat", "-w", folder
    run_module("auditwheel", "repair", *flags, wheel, env=env)
    return next(folder.glob("*.whl"))


def reset_plugin_folder(libraries: Path) -> None:
    """conda makes HDF5 load its plugins from under TOOLS. On a user's machine, anyone might own
    that path, so HDF5's own default is put back."""
    (hdf5,) = libraries.glob("libhdf5-*")
    ours, code = os.fsencode(TOOLS / "lib/hdf5/plugin"), hdf5.read_bytes()
    if ours not in code:
        sys.exit(f"wheel: cannot find the plugin folder in {hdf5.name}; has conda-forge moved it?")
    hdf5.write_bytes(code.replace(ours, b"/usr/local/hdf5/lib/plugin".ljust(len(ours), b"\0")))


def add_licences(libraries: Path, folder: Path, cuda_licence: Path | None) -> None:
    """Fills `folder` with a folder for each package, and with a table of what came from which."""
    packages = [json.loads(path.read_text()) for path in TOOLS.glob("conda-meta/*.json")]
    by_file = {file: package for package in packages for file in package["files"]}
    rows = [("file", "package", "version", "licence")]
    for library in sorted(libraries.iterdir()):
        package = by_file.get("lib/" + re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name))
        if not package or not (TOOLS / "licences" / package["name"]).is_dir():
            sys.exit(f"wheel: {library.name} is from no package of tools.yml that has a licence")
        name = package["name"]
        shutil.copytree(TOOLS / "licences" / name, folder / name, dirs_exist_ok=True)
        rows.append((library.name, name, package["version"], package["license"]))
    if cuda_licence:
        (folder / "cuda").mkdir()
        shutil.copyfile(cuda_licence, folder / "cuda/LICENSE")
        rows.append(("libcudart_static.a", "cuda", "", "LicenseRef-NVIDIA"))
    (folder / "index.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))


def main() -> None:
    if os.uname().machine != "x86_64":
        sys.exit("wheel: it is built only on x86-64; see docs/install.md for building from source")
    nvcc = shutil.which("nvcc")
    cuda_licence = find_cuda_licence(nvcc) if nvcc else None
    install_tools()
    dist = ROOT / "dist"
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        scratch = Path(name)
        wheel = bundle_libraries(compile_riffle(scratch / "plain", nvcc), scratch / "bundled")
        run_module("wheel", "unpack", "-d", scratch / "files", wheel)
        (files,) = (scratch / "files").iterdir()
        (libraries,), (info,) = files.glob("*.libs"), files.glob("*.dist-info")
        reset_plugin_folder(libraries)
        add_licences(libraries, info / "licenses/bundled", cuda_licence)
        dist.mkdir(exist_ok=True)
        run_module("wheel", "pack", "-d", dist, files)
    print(dist / wheel.name)
    if not nvcc:
        print("wheel: there is no nvcc on the PATH, so it has no GPU support", file=sys.stderr)


if __name__ == "__main__":
    main()
