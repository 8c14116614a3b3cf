#!/usr/bin/env bash
# Builds Riffle with each compiler, MPI, HDF5 and CPU, runs the C tests, and compares the streams
# and checkpoints with those of the plain build.
# Run it through `./dev matrix [NAME...]`, which installs what it needs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
top=$PWD/build/matrix

declare -A builds=(
    # compiler, CUDA, where MPI and HDF5 come from, which
    [gcc-cuda-openmpi]="gcc ON debian openmpi"
    [clang-cuda-mpich]="clang ON debian mpich"
    [gcc-mpich-hdf5-1.14]="gcc OFF conda hdf5=1.14.6=mpi_mpich*"
    [clang-openmpi-hdf5-2]="clang OFF conda hdf5=2.2.0=mpi_openmpi*"
    [aarch64]="aarch64-linux-gnu-gcc OFF arm64 openmpi"
)

fail() {
    echo "matrix: $*" >&2
    exit 1
}

# Each sets `mpiexec` and `options`, and may set `emulator`.
from_debian() {
    mpiexec=$(command -v "mpiexec.$2")
    options=(-DMPI_C_COMPILER="$(command -v "mpicc.$2")"
        -DHDF5_C_COMPILER_EXECUTABLE="$(command -v "h5pcc.$2")")
}

from_conda() {
    local prefix=$top/$1/conda
    if [[ ! -x $prefix/bin/mpiexec ]]; then
        command -v micromamba >/dev/null || fail "$1 needs micromamba, for conda-forge's $2"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$2" zlib >&2
    fi
    mpiexec=$prefix/bin/mpiexec
    options=(-DMPI_C_COMPILER="$prefix/bin/mpicc" -DCMAKE_PREFIX_PATH="$prefix" -DHDF5_ROOT="$prefix")
}

# The packages are only unpacked, with an apt state of their own, so the system stays as it is.
unpack_arm64_packages() {
    local state=$1/apt package link
    local apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDebug::NoLocking=1
        -oDir::State="$state" -oDir::State::status="$state/status" -oDir::Cache="$state")
    rm -rf "$state" "$1/unpacking"
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends libhdf5-openmpi-dev \
        libopenmpi-dev libyaml-dev libjansson-dev libxxhash-dev zlib1g-dev liblzf-dev libc-bin
    for package in "$state"/archives/*.deb; do dpkg -x "$package" "$1/unpacking"; done
    # An absolute link would lead to the host's files.
    find "$1/unpacking" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$1/unpacking$(readlink "$link")" "$link"
    done
    # A kernel maps a file's last page whole. With pretended pages, qemu 7 maps only 4 KiB of it.
    find "$1/unpacking" -type f -name '*.so*' -size +16k -exec truncate -s %64K {} +
    mv "$1/unpacking" "$1/root"
    rm -r "$state"
}

# The ranks are emulated, and started by the host's Open MPI, which is the same release.
from_arm64() {
    export QEMU_LD_PREFIX=$top/$1/root
    [[ -d $QEMU_LD_PREFIX ]] || unpack_arm64_packages "$top/$1" >&2
    mpiexec=$(command -v "mpiexec.$2")
    options=(--toolchain "$PWD/tests/install/aarch64.cmake")
    emulator=(qemu-aarch64)
    export OMPI_MCA_btl_vader_single_copy_mechanism=none # qemu lacks that system call
    # Grace Hopper nodes often run with pages of 64 KiB.
    export QEMU_PAGESIZE=65536
    [[ $(qemu-aarch64 "$QEMU_LD_PREFIX/usr/bin/getconf" PAGESIZE) == "$QEMU_PAGESIZE" ]] ||
        fail "this qemu-aarch64 cannot pretend pages of 64 KiB"
}

# For a mixture of a native file and a headerless one, which 3 ranks read together: the digest, and
# a hash of the checkpoint's state. The rest of that file has times. The paths are the same for
# every build.
digest() {
    local riffle=("${emulator[@]}" "$1/bin/riffle") work=$top/work
    rm -rf "$work"
    mkdir -p "$work"
    "$mpiexec" -n 2 "${riffle[@]}" pack "$work/text.h5" LICENSE >/dev/null
    "$mpiexec" -n 3 "${riffle[@]}" run /dev/null --digest --json --ckpt "$work/ckpt" \
        --samples 1500 --set seq_len=16 \
        --set "sources=[{name: a, path: '$work/text.h5', weight: 0.7},
                        {name: b, path: LICENSE, dtype: uint8, weight: 0.3}]" >"$work/report"
    python3 -c 'import hashlib, json, sys
report, checkpoint = (json.load(open(path)) for path in sys.argv[1:])
state = hashlib.sha256(json.dumps(checkpoint["state"]).encode()).hexdigest()
print(report["digest"], state[:16])' "$work/report" "$work/ckpt/step-500/rank-0.json"
}

run_tests() {
    local idle="" left_out=()
    if [[ $2 == *mpich* ]]; then
        idle=$1/idle.so
        cc -shared -fPIC -D_GNU_SOURCE tests/install/idle.c -o "$idle"
    elif [[ $2 == *mpi_openmpi* ]]; then
        echo "Left out: the bytes read under Open MPI 5's ROMIO, which ignores all hints" >&2
        left_out=(-LE romio_hints)
    fi
    LD_PRELOAD=$idle MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 ctest --test-dir "$1" -j "$(nproc)" \
        --output-on-failure --no-tests=error "${left_out[@]}" |
        grep -vE '^ +Start +[0-9]+:| Passed +[0-9.]+ sec$' >&2
}

check() {
    local name=$1 folder=$top/$1 compiler cuda origin which emulator=()
    read -r compiler cuda origin which <<<"${builds[$name]:?is no build; there are ${!builds[*]}}"
    echo "== $name" >&2
    mkdir -p "$folder"
    "from_$origin" "$name" "$which"
    # conda-forge's wrappers would call compilers of its own.
    export MPICH_CC=$compiler OMPI_CC=$compiler
    cmake -S . -B "$folder" --log-level=WARNING -DRIFFLE_TESTS=ON -DRIFFLE_WERROR=ON \
        -DCMAKE_C_COMPILER="$compiler" -DRIFFLE_CUDA="$cuda" -DMPIEXEC_EXECUTABLE="$mpiexec" \
        "${options[@]}" >/dev/null
    cmake --build "$folder" -j "$(nproc)" -- --no-print-directory -s >/dev/null
    run_tests "$folder" "$which"
    # The libraries that were really loaded, so that a build on the wrong ones shows.
    ((${#emulator[@]})) || ldd "$folder/bin/riffle" | grep -oE '/\S*/lib(hdf5|mpi)\S*' | xargs realpath >&2
    digest "$folder" >"$folder/digest"
}

mkdir -p "$top/plain"
emulator=()
mpiexec=mpirun digest build >"$top/plain/digest"
for name; do (check "$name"); done
set -- plain "$@"
for name; do printf '%-22s %s\n' "$name" "$(<"$top/$name/digest")"; done
if [[ $(for name; do cat "$top/$name/digest"; done | sort -u | wc -l) != 1 ]]; then
    fail "the streams or the checkpoints differ"
fi
