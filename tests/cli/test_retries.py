"""A read is retried because of its errno, whatever the words of its error or its file's name."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
from driver import dumped, fault, launch, refusal, riffle, settings, write_h5

TOKENS = np.arange(1, 4001, dtype="u2")
TRANSIENT = os.strerror(errno.ESTALE)
PERMANENT = os.strerror(errno.EACCES)
STORAGE = {
    "flat": {},
    "btree": {"chunks": (64,)},
    "library": {"chunks": (64,), "scaleoffset": 0},
}


@pytest.mark.parametrize("name", ["plain", TRANSIENT])
def test_a_damaged_file_is_opened_once_whatever_its_name(name):
    Path(f"{name}.bin").write_bytes(TOKENS.tobytes())
    Path(f"{name}.idx").write_bytes(b"no index")
    done = launch("run", settings(f"{name}.bin"), env=fault("log", "open", f"{name}.idx"))
    assert done.returncode == 1 and "no Megatron index" in done.stderr
    assert done.stderr.count("open by") == 1


@pytest.mark.parametrize("name", ["plain", TRANSIENT])
def test_a_permanent_fault_is_not_tried_again_whatever_the_name(name):
    write_h5("a.h5", TOKENS)
    Path(settings("a.h5", epochs=1)).rename(f"{name}.json")
    once = fault("eacces", "open", f"{name}.json") | {"FAULT_TIMES": 1}
    assert PERMANENT in refusal("run", f"{name}.json", status=2, env=once)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(("calls", "count"), [("open", 4), ("read", 24)])
def test_a_transient_fault_at_any_call_changes_no_token(storage, calls, count):
    write_h5(f"{PERMANENT}.h5", TOKENS, **STORAGE[storage])
    job = settings(f"{PERMANENT}.h5", epochs=1, shuffle="none", seq_len=500, engine="direct")
    for after in range(count):
        once = fault("estale", calls, PERMANENT, after) | {"FAULT_TIMES": 1}
        riffle("run", job, "--dump", after, env=once)
        assert [t for row in dumped(after) for t in row["labels"] if t > 0] == list(TOKENS[1:])


def test_a_transient_fault_at_a_named_journal_does_not_make_opening_read_all_of_it():
    write_h5("a.h5", TOKENS)
    job = settings("a.h5", journal="log.jsonl")
    riffle("run", job, "--samples", 5, "--ckpt", "ckpt")
    os.truncate("log.jsonl", 40 << 30)  # a hole, and too large to be read whole
    once = fault("estale", "open", "log.jsonl") | {"FAULT_TIMES": 1}
    assert riffle("run", job, "--samples", 5, "--ckpt", "ckpt", env=once)["position"] == 5
