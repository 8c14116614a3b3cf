"""Settings and flags as people type them."""

import os
from pathlib import Path

import numpy as np
import pytest
from driver import RIFFLE, launch, refusal, riffle, write_h5

CLEAN = """\
seq_len: 16
seed: 1000
shuffle: global
epochs: 1
sources:
  - name: a
    path: data/a.h5
    weight: 0.75
  - name: b
    path: data/b.h5
    weight: 0.25
"""


@pytest.fixture(autouse=True)
def data(in_own_folder):
    os.mkdir("data")
    write_h5("data/a.h5", np.arange(900))
    write_h5("data/b.h5", np.arange(900, 1500))
    Path("clean.yaml").write_text(CLEAN)


def digest(*words, **options):
    return riffle("run", *words, "--digest", **options)["digest"]


def test_spellings_that_mean_the_same():
    texts = [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "---\n# a comment\n\n" + CLEAN.replace("global", "Global  # why"),
        CLEAN.replace("1000", '"1e3"').replace("seq_len", "SEQ_LEN"),
        CLEAN.replace("0.75", "3").replace("0.25", "1"),
        CLEAN.replace("- name: a", "- &a\n    name: a").replace(
            "- name: b", "- <<: *a\n    name: b"
        ),
        CLEAN.replace("data/", "~/data/"),
    ]
    for text in texts:
        Path("typed.yaml").write_bytes(text.encode())
        assert digest("typed.yaml", env={"HOME": Path.cwd()}) == digest("clean.yaml"), text


@pytest.mark.parametrize("folder", ["my data", "données 数据", "run [1]", "a#b"])
def test_spaces_and_other_letters_in_paths(folder):
    os.mkdir(folder)
    expected = digest("clean.yaml")
    os.rename("data", f"{folder}/data")
    Path(f"{folder}/inside.yaml").write_text(CLEAN)
    Path("outside.yaml").write_text(CLEAN.replace("data/", f"{folder}/data/"), "utf-8")
    assert digest(f"{folder}/inside.yaml") == digest("outside.yaml") == expected


@pytest.mark.parametrize(
    "typed",
    [
        b"\xef\xbb\xbfweights:\r\n  a: 1\r\n  b: 3\r\n\r\n",
        b"---\n# anneal\nWeights: {a: '0.25', b: \"75e-2\"}   # from today",
        b'{\n\t"weights": {"a": 1.0, "b": 3}\n}',
        "weights: {a: &one 1, b: 3}\r\n".encode("utf-16"),
    ],
)
def test_control_files_that_mean_the_same(typed):
    Path("control.yaml").write_bytes(typed)
    swapped = ["--set", "sources.a.weight=1", "--set", "sources.b.weight=3"]
    assert digest("clean.yaml", "--control", "control.yaml") == digest("clean.yaml", *swapped)


@pytest.mark.parametrize(
    "typed, message",
    [
        ("weights:\n  a: 0,25\n  b: 0,75", "control.yaml:2: "),
        ("weights: {a: 0,25, b: 0,75}", "control.yaml:1: "),
        ("weights: {a:1, b:3}", "control.yaml:1: "),
        ("weights: {a: 25%, b: 75%}", "`25%` is not a number"),
        ("weights:\n  a: 1\n  b:\n", "control.yaml:3: "),
        ("weights: {a: NaN, b: 1}", "`NaN` is not a number"),
        ("weights: {A: 1}", "did you mean `a`"),
        ("weights: {a: 1, a: 2}", "`a`"),
        ("a: 1\nb: 3", "control.yaml:1: unknown key `a`"),
    ],
)
def test_an_ambiguous_control_file_is_named_and_ignored(typed, message):
    Path("control.yaml").write_text(typed)
    done = launch("run", "clean.yaml", "--control", "control.yaml", "--digest")
    assert message in done.stderr and digest("clean.yaml") in done.stdout


def test_paths_start_at_the_settings_file():
    assert digest("../clean.yaml", cwd="data") == digest("clean.yaml")


def test_set_overrides_the_file():
    Path("other.yaml").write_text(CLEAN.replace("1000", "7").replace("0.25", "2"))
    changed = digest("clean.yaml", "--set", "seed=7", "--set", "sources.b.weight=2")
    assert digest("other.yaml") == changed != digest("clean.yaml")


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("seed", "sede", "job.yaml:2: unknown key `sede`; did you mean `seed`?"),
        ("seed", "batch_size", "did you mean `batch`?"),
        (
            "weight: 0.25",
            "wieght: 0.25",
            "job.yaml:11: unknown key `wieght`; did you mean `weight`",
        ),
        ("16", "sixteen", "job.yaml:1: seq_len: `sixteen` is not a count"),
        ("16", "0", "out of range"),
        ("seq_len: 16\n", "", "`seq_len` is missing"),
        ("global", "random", "global, blocks or none"),
        ("0.25", "-1", "job.yaml:11: weight"),
        ("    weight: 0.25\n", "", "give one to all or to none"),
        ("name: b", "name: a", "two sources are named `a`"),
        ("epochs: 1", "seed: 2", "`seed` is given twice"),
        ("weight: 0.25", "range: [0.9, 0.1]", "two rising fractions"),
        ("data/a.h5", "*.h5", "in quotes"),
        ("    path: data/a", "\tpath: data/a", "job.yaml:7: not valid YAML"),
        ("seed: ", "seed:\u00a0", "no-break space"),
        ("name: b", 'name: "\\ud83d\\ude00"', "write the character itself"),
        ("epochs: 1", "aggregate: flase", "neither true nor false"),
        ("epochs: 1", "batch: " + "[" * 100, "nested"),
    ],
)
def test_bad_settings_name_the_place(old, new, message):
    Path("job.yaml").write_text(CLEAN.replace(old, new))
    assert message in refusal("run", "job.yaml", "--samples", 1, status=2)


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "--help"),
        (["rnu"], "did you mean `run`"),
        (["run"], "usage: riffle run CONFIG"),
        (["run", "gone.yaml"], "gone.yaml"),
        (["run", "data/a.h5"], "settings are YAML text"),
        (["run", "clean.yaml", "--smaples", "4"], "did you mean --samples"),
        (["run", "clean.yaml", "--samples"], "needs a value"),
        (["run", "clean.yaml", "--samples", "-4"], "not a count"),
        (["run", "clean.yaml", "--step", "4"], "--ckpt"),
        (["run", "clean.yaml", "--set", "batch"], "KEY=VALUE"),
        (["run", "clean.yaml", "--set", os.fsdecode(b"mpi_hints.a=\xff")], "not UTF-8"),
        (["run", "clean.yaml", "--set", os.fsdecode(b"mpi_hints.\xff=1")], "not UTF-8"),
        (["run", "clean.yaml", "--set", "sources.c.weight=1"], "no source `c`"),
        (["inspect", "data/a.h5", "--digest"], "unknown flag"),
    ],
)
def test_bad_usage(words, message):
    assert message in refusal(*words, status=2)


def test_bad_usage_under_mpi_is_said_once():
    assert "--smaples" in refusal("run", "clean.yaml", "--smaples", status=2, ranks=3)
    assert "gone.yaml" in refusal("run", "gone.yaml", status=2, ranks=3)


@pytest.mark.parametrize(
    "odd, message", [("--set seed=5", "`seed` is 5 here"), ("--samples 9", "`--samples` is 9 here")]
)
def test_a_rank_with_other_settings_is_named(odd, message):
    script = f'[ $OMPI_COMM_WORLD_RANK = 2 ] && odd="{odd}"; exec "$0" run clean.yaml $odd'
    error = refusal("-c", script, RIFFLE, program="sh", status=2, ranks=3)
    assert f"rank 2: {message}" in error


@pytest.mark.parametrize(
    "command", [[], ["pack"], ["run"], ["plan"], ["show"], ["locate"], ["inspect"], ["bench"]]
)
def test_help_has_examples(command):
    done = launch(*command, "--help")
    assert done.returncode == 0
    assert " ".join(["riffle", *command]) in done.stdout.split("Examples:")[1]
