"""check.py passes a tree that keeps the rules, and names each kind of violation."""

import sys
from pathlib import Path

import pytest
from programs import attempt

# Each file, and what it includes.
SOUND = {
    "base/include/riffle_error.h": [],
    "base/error.h": ['"riffle_error.h"', "<stdio.h>"],
    "shuffle/order.h": ['"base/error.h"'],
    "io/corpus.h": ["<hdf5.h>", "<mpi.h>"],
    "io/read/gather.h": ['"io/corpus.h"'],
    "io/read/gather.c": ['"io/read/gather.h"'],
    "ckpt/record.h": ['"base/error.h"'],
    "cuda/device.h": [],
    "cuda/ring.h": ["<cuda_runtime_api.h>"],
    "runtime/include/riffle.h": ['"riffle_error.h"'],
    "runtime/output/gpu.c": ['"cuda/ring.h"'],
    "runtime/engine/engine.h": ['"io/read/gather.h"', '"shuffle/order.h"', '"cuda/device.h"'],
    "runtime/loader/loader.h": ['"runtime/engine/engine.h"', '"riffle.h"'],
    "runtime/loader/open.c": ['"runtime/loader/loader.h"'],
    "runtime/cli/bench/bench.h": ['"runtime/loader/loader.h"', '"runtime/engine/engine.h"'],
    "runtime/cli/run.c": ['"riffle.h"', '"io/corpus.h"'],
}


def check(tree):
    for name, included in tree.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("".join(f"#include {header}\n" for header in included))
    return attempt(sys.executable, Path(__file__).with_name("check.py"), ".")


def test_a_sound_tree_passes():
    done = check(SOUND)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_folder_with_no_sources_does_not():
    assert check({}).returncode == 1


VIOLATIONS = {
    "a circle of two headers": (
        {"io/corpus.h": ['"io/read/gather.h"']},
        "circle: io/corpus -> io/read/gather -> io/corpus",
    ),
    "a longer circle through a .c file": (
        {"io/corpus.c": ['"probe.h"'], "io/probe.h": ['"io/read/gather.h"']},
        "circle: io/corpus -> io/probe -> io/read/gather -> io/corpus",
    ),
    "an include that points up": (
        {"runtime/settings/config.c": ['"runtime/engine/engine.h"']},
        "config.c includes runtime/engine/engine.h, which is not in a lower layer",
    ),
    "one that points up by a relative path": (
        {"base/files.c": ['"../ckpt/record.h"']},
        "base/files.c includes ckpt/record.h, which is not in a lower layer",
    ),
    "one within a layer": (
        {"io/probe.c": ['"shuffle/order.h"']},
        "io/probe.c includes shuffle/order.h, which is not in a lower layer",
    ),
    "a public header below runtime/": (
        {"ckpt/saver.c": ["<riffle.h>"]},
        "ckpt/saver.c includes runtime/include/riffle.h, which is not",
    ),
    "a header of the tests": (
        {"tests/support.h": [], "io/probe.c": ['"tests/support.h"']},
        "io/probe.c includes tests/support.h, which is not",
    ),
    "a folder in no layer": ({"runtime/new/new.c": []}, "runtime/new/new.c is in no layer"),
    "the command uses the engine": (
        {"runtime/cli/plan.c": ['"runtime/engine/engine.h"']},
        "plan.c includes runtime/engine/engine.h, which the command may not use",
    ),
    "the command sees loader.h through a benchmark": (
        {"runtime/cli/main.c": ['"runtime/cli/bench/bench.h"']},
        "main.c -> runtime/cli/bench/bench.h -> runtime/loader/loader.h: only runtime/loader/",
    ),
    "MPI in shuffle/": ({"shuffle/order.c": ["<mpi.h>"]}, "shuffle/order.c -> mpi.h: only io/"),
    "HDF5 in ckpt/, through base/": (
        {"base/error.h": ["<hdf5.h>"]},
        "ckpt/record.h -> base/error.h -> hdf5.h: only io/",
    ),
    "CUDA in the engine": (
        {"runtime/engine/round.c": ['"cuda/ring.h"']},
        "round.c -> cuda/ring.h -> cuda_runtime_api.h: only cuda/",
    ),
    "NCCL in the CPU's output": ({"runtime/output/cpu.c": ["<nccl.h>"]}, "cpu.c -> nccl.h: only"),
}


@pytest.mark.parametrize("kind", VIOLATIONS)
def test_a_violation_is_named(kind):
    changes, message = VIOLATIONS[kind]
    done = check(SOUND | changes)
    assert done.returncode == 1 and message in done.stdout, done.stdout + done.stderr
