"""The manual's Python blocks work."""

import os
import re
import sys
from pathlib import Path

import h5py
import pytest
from programs import ROOT, run

pytestmark = pytest.mark.slow


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return "\n".join(found)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_the_python_page(counting):
    Path("train.yaml").write_text("{seq_len: 8, sources: [{path: counting.h5}]}")
    names = {}
    exec(blocks("docs/python.md", "python"), names)
    assert names["labels"].equal(names["input_ids"] + 1)
    with h5py.File("chat.h5") as file:
        assert file["doc_offsets"][:].tolist() == [0, 4, 6, 9]


def test_the_tokenizing_page():
    with_this_python = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = run("bash", "-euc", blocks("docs/tokenizing.md", "bash"), env=with_this_python)
    assert printed.startswith("# tokens: 3;")
