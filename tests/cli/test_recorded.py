"""What a file says of itself counts: its tokenizer, its eos and its vocabulary."""

import os
import shutil

import h5py
import numpy as np
import pytest
from driver import ROOT, dumped, launch, refusal, riffle, rows_of, run_refusal, settings, write_h5
from formats import datatrove, hdf5, megatron

DOCUMENTS = [np.array([10 + n, 20 + n, 30 + n, 2]) for n in range(8)]


def recorded(path, documents=DOCUMENTS, **attributes):
    with h5py.File(hdf5(path, documents), "a") as file:
        file.attrs.update(attributes)
    return path


def two_sources(**job):
    return settings([{"name": name, "path": f"d/{name}.h5"} for name in "ab"], epochs=1, **job)


@pytest.mark.parametrize(
    "a, b",
    [
        ({"vocab_size": 50257}, {"vocab_size": 32000}),
        ({"eos": 2, "vocab_size": 99}, {"eos": 0, "vocab_size": 99}),
        ({"tokenizer": "a/tokenizer/tokenizer.json"}, {"tokenizer": "b/tokenizer/tokenizer.json"}),
        ({"tokenizer": "gpt2"}, {"tokenizer": np.bytes_("t5-small")}),
        (
            {"tokenizer": "a/tok", "tokenizer_hash": "1"},
            {"tokenizer": "b/tok", "tokenizer_hash": "2"},
        ),
    ],
)
def test_tokenizers_that_contradict_each_other_are_refused(a, b):
    os.mkdir("d")
    recorded("d/a.h5", **a)
    recorded("d/b.h5", **b)
    commands = [["verify", "d"], ["pack", "out.h5", "d/a.h5", "d/b.h5"], ["inspect", "d"]]
    for words in *commands, ["run", two_sources()], ["plan", "job.json"]:
        error = refusal(*words, status=1)
        assert "a.h5" in error and "b.h5" in error and "`mix_tokenizers`" in error
    assert "different tokenizers" in refusal("run", settings("d"), status=1, ranks=2)
    for words in commands:
        riffle(*words, "--mix-tokenizers")
    riffle("run", two_sources(mix_tokenizers=True))


@pytest.mark.parametrize(
    "b, has_notice",
    [
        ({"tokenizer": "openai-community/GPT2"}, False),
        ({"tokenizer": "/models/gpt2/tokenizer.json"}, False),
        ({"tokenizer": "hub/models--openai-community--gpt2/snapshots/607a/"}, False),
        ({"tokenizer": "mine", "eos": 7, "tokenizer_hash": "1"}, False),
        ({"tokenizer": "mine", "eos": 2, "vocab_size": 99}, True),
        ({"tokenizer": "gpt2/tokenizer/", "vocab_size": 128}, False),
        ({}, False),
    ],
)
def test_one_tokenizer_has_many_names(b, has_notice):
    os.mkdir("d")
    recorded("d/a.h5", tokenizer="gpt2", eos=2, vocab_size=99, tokenizer_hash="1")
    recorded("d/b.h5", **b)
    done = launch("run", two_sources())
    assert (done.returncode, "name different" in done.stderr) == (0, has_notice)


def test_datatroves_tokenizer_counts_and_is_packed():
    datatrove("a", DOCUMENTS)
    datatrove("b", DOCUMENTS, tokenizer="Unknown Tokenizer|2")
    datatrove("c", DOCUMENTS, tokenizer="EleutherAI/gpt-neox-20b")
    riffle("verify", "[ab].ds")
    riffle("pack", "a.h5", "a.ds")
    assert "gpt-neox-20b" in refusal("verify", "a.h5", "c.ds", status=1)


def positions_of(source, **job):
    return rows_of(source, seq_len=8, **job)[0][2]


@pytest.mark.parametrize("name", ["eos", "eos_token_id"])
def test_a_recorded_eos_is_the_default_under_concat_alone(name):
    recorded("a.h5", [np.concatenate(DOCUMENTS[:2])] * 2, **{name: 2})
    assert positions_of("a.h5") == [0, 1, 2, 3] * 2
    assert rows_of("a.h5", mask_across_documents=True)[0][1][3] == -100
    assert positions_of({"path": "a.h5", "eos": "none"}) == list(range(8))
    assert positions_of("a.h5", packing="rows") == list(range(8))
    assert positions_of({"path": "a.h5", "eos": 2}, packing="rows") == [0, 1, 2, 3] * 2


def test_inspect_suggests_no_eos_that_cuts_a_chat():
    assert riffle("inspect", recorded("text.h5", eos=2))["source"]["eos"] == 2
    chats = [np.concatenate(DOCUMENTS[:2])] * 2
    entry = riffle("inspect", recorded("chat.h5", chats, eos=2))["source"]
    assert "eos" not in entry and positions_of(entry) == list(range(8))


def test_an_eos_that_the_file_contradicts_is_refused():
    source = {"path": recorded("a.h5", eos=2), "eos": 10}
    assert "a.h5 records 2" in run_refusal(source, 2)
    assert positions_of(source, mix_tokenizers=True) == [0, *range(7)]
    assert "a.h5 records 2" in refusal("pack", "b.h5", "a.h5", "--eos", 10, status=2)
    riffle("pack", "b.h5", "a.h5", "--eos", 10, "--bounds", "eos")
    assert "end in 2" in run_refusal({"path": megatron("m", DOCUMENTS), "eos": 50256}, 2)
    assert "end in 2" in refusal("pack", "c.h5", "m", "--eos", 3, status=2)


def test_a_recorded_vocabulary_is_enforced_file_by_file():
    tokens = np.arange(200_000) % 90
    tokens[150_001] = 100
    recorded("a.h5", [tokens], vocab_size=100)
    write_h5("b.h5", tokens)
    assert "token 150001 is 100" in run_refusal("a.h5", 1, seq_len=500, vocab_size=200)
    recorded("a.h5", [tokens[:100]], vocab_size=100)
    riffle("run", settings("?.h5", seq_len=500, epochs=1))


def test_a_run_from_before_these_rules_replays_and_resumes_as_it_was():
    """The fixture's run kept unlabelled documents, and read no eos, mask or position ids."""
    shutil.copytree(ROOT / "tests/fixtures/version-1-unread-masks", ".", dirs_exist_ok=True)
    home, rows = {"HOME": os.getcwd()}, dumped("rows")
    riffle("run", "job.yaml", "--replay", "ckpt", "--dump", "replayed", env=home)
    assert dumped("replayed") == rows
    resume = ["run", "job.yaml", "--ckpt", "ckpt", "--dump", "resumed"]
    assert "`keep_unlabelled: true`" in refusal(*resume, status=2, env=home)
    upgrade = ["chat.keep_unlabelled=true", "web.eos=none", "web.mask_dataset=none"]
    upgrade.append("web.positions_dataset=none")
    riffle(*resume, *(f"--set=sources.{setting}" for setting in upgrade), env=home)
    assert dumped("resumed") == rows[5:]
