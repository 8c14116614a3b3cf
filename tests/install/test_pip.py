"""pip installs the package and the command, into a new environment outside the checkout."""

import json
import os
import sys
import sysconfig
from pathlib import Path

import h5py
import pytest
from programs import ROOT, run

pytestmark = pytest.mark.matrix

WITHOUT_THE_CHECKOUT = {"PYTHONPATH": None, "RIFFLE_LIBRARY": None}
WITHOUT_THE_CHECKOUT["CMAKE_BUILD_PARALLEL_LEVEL"] = os.cpu_count()

FIRST_BATCH = """
import json, sys, riffle
loader = riffle.Loader(seq_len=4, shuffle="none", sources=[{"path": "text.h5"}])
ids = next(loader)["input_ids"]
print(json.dumps([riffle.__file__, type(ids).__name__, bytes(ids[0].tolist()).decode()]))
"""

FIRST_TEXT = """
import riffle
print(riffle.Loader(seq_len=2, shuffle="none", sources=[{"path": "gpt2"}]).show(0).text())
"""


def install(what):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--no-cache-dir", what, env=WITHOUT_THE_CHECKOUT)


def check_first_batch(kind):
    Path("text.txt").write_text("riffle shuffle")
    run("venv/bin/riffle", "pack", "--force", "text.h5", "text.txt")
    file, *batch = json.loads(run("venv/bin/python", "-c", FIRST_BATCH, env=WITHOUT_THE_CHECKOUT))
    assert Path(file).is_relative_to(Path("venv").resolve())
    assert Path(file).with_name("py.typed").exists()
    assert batch == [kind, "riff"]
    assert Path("venv/share/man/man1/riffle-pack.1").exists()
    assert Path("venv/share/bash-completion/completions/riffle").exists()


def tokenize(python, folder, source, model, env):
    run(python, "-m", "riffle.tokenize", folder, source, "--tokenizer", model, "--jobs", 2, env=env)
    with h5py.File(f"{folder}/part-00000.h5") as file:
        return {name: file[name][:].tolist() for name in file} | dict(file.attrs)


def check_tokenizing():
    """The versions that pip picks today give what the pinned ones of the tests give."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = ["Hello world", "Use <s>old</s> <|endoftext|> naïve 🙂", (ROOT / "LICENSE").read_text()]
    lines = "\n".join(json.dumps({"text": text}) for text in texts)
    Path("a.jsonl.zst").write_bytes(pa.compress(lines.encode(), "zstd", asbytes=True))
    chat = [{"role": role, "content": text} for text in texts for role in ("user", "assistant")]
    pq.write_table(pa.table({"messages": [chat]}), "chat.parquet")
    made = {}
    for name, model, source in [
        ("gpt2", "openai-community/gpt2", "a.jsonl.zst"),
        ("t5", "google-t5/t5-small", "a.jsonl.zst"),
        ("chat", "HuggingFaceTB/SmolLM2-135M-Instruct", "chat.parquet"),
    ]:
        made[name] = tokenize("venv/bin/python", name, source, model, WITHOUT_THE_CHECKOUT)
        assert made[name] == tokenize(sys.executable, f"pinned-{name}", source, model, None)
    assert made["gpt2"]["tokens"][:3] == [15496, 995, 50256]
    assert 0 < sum(made["chat"]["loss_mask"]) < len(made["chat"]["tokens"])
    for python, env in ("venv/bin/python", WITHOUT_THE_CHECKOUT), (sys.executable, None):
        assert run(python, "-c", FIRST_TEXT, env=env) == "Hello world\n"


def test_from_a_wheel():
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, env=WITHOUT_THE_CHECKOUT)
    (wheel,) = Path().glob("riffle_loader-*-py3-none-linux_*.whl")
    install(f"{wheel}[tokenize]")
    check_first_batch("ndarray")
    check_tokenizing()

    # Borrows pip's torch and h5py from the environment of the tests: they take gigabytes.
    (packages,) = Path("venv/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    check_first_batch("Tensor")
    for order in ["riffle", "h5py", "torch"], ["torch", "h5py", "riffle"]:
        script = ROOT / "tests/python/scripts/beside_others.py"
        run("venv/bin/python", script, *order, env=WITHOUT_THE_CHECKOUT)


def test_from_the_last_commit():
    install(f"git+file://{ROOT}")
    check_first_batch("ndarray")
