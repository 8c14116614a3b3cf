import os
from pathlib import Path

import h5py
import machine
import numpy as np
import pytest

os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpus(count): needs that many real GPUs")


def pytest_runtest_setup(item):
    wanted = max((mark.args[0] for mark in item.iter_markers("gpus")), default=0)
    if wanted > machine.GPUS:
        pytest.skip(f"this needs {wanted} GPU(s), and there are {machine.GPUS}")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Two files of documents: one of 16-bit ids, and one of 32-bit ids with a loss mask."""
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(1)
    for name, dtype, ids in ("web", "<u2", 2**16), ("chat", "<u4", 2**31):
        ends = np.cumsum(random.integers(2, 90, size=1500))
        tokens = random.integers(1, ids, size=ends[-1]).astype(dtype)
        tokens[ends - 1] = 0
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["tokens"], file["doc_offsets"] = tokens, np.r_[0, ends].astype("<u8")
            if name == "chat":
                file["loss_mask"] = (random.random(ends[-1]) < 0.7).astype("u1")
    return folder


@pytest.fixture(scope="session", params=["concat", "documents", "best_fit", "rows"])
def job(request, corpus):
    """Settings for one epoch, with a read-ahead so short that each slot is reused many times."""
    # Plain `concat` has no marks in its rows, so it takes the kernel's other branch.
    names = ["web"] if request.param == "concat" else ["web", "chat"]
    sources = ", ".join(f"{{name: {name}, path: {name}.h5, eos: 0}}" for name in names)
    path = Path(corpus, f"{request.param}.yaml")
    path.write_text(
        f"{{seq_len: 96, batch: 5, epochs: 1, read_ahead: 32Ki, timeout: 60,\n"
        f" packing: {request.param}, sources: [{sources}]}}\n"
    )
    return path
