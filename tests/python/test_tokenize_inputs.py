"""Which files a folder or glob means, in folders as `datasets` and the hub leave them."""

import glob
import json
import os
from pathlib import Path

import pytest
from tokenizing import documents_in, write_records

from riffle.tokenize.__main__ import main

pytestmark = pytest.mark.slow  # it needs `datasets`

ROWS = [[n, n + 1] for n in range(12)]


@pytest.fixture
def datasets():
    return pytest.importorskip("datasets")


@pytest.fixture
def used(datasets):
    """Each call leaves a cache beside the rows."""
    datasets.Dataset.from_dict({"input_ids": ROWS}).save_to_disk("top/saved", num_shards=3)
    saved = datasets.load_from_disk("top/saved")
    saved.map(lambda row: {"input_ids": row["input_ids"][::-1]})
    saved.shuffle(seed=1).select(range(5)).flatten_indices()
    saved.filter(lambda row: row["input_ids"][0] > 3)
    assert len(glob.glob("top/saved/cache-*")) >= 3


@pytest.mark.parametrize(
    "word", ["top", "top/saved", "top/*", "top/saved/*", "**/*.arrow", "top/**"]
)
@pytest.mark.parametrize("by_shell", [False, True])
def test_a_saved_data_set_is_read_without_its_caches(used, word, by_shell):
    if by_shell and word == "top/**":
        word = "top/*/*.arrow"
    assert main(["out", *(sorted(glob.glob(word, recursive=True)) if by_shell else [word])]) == 0
    assert documents_in("out") == ROWS


@pytest.mark.parametrize("word", ["saved", "saved/*.arrow", "saved/*", "saved/**"])
def test_state_json_tells_the_files_and_their_order(datasets, word):
    datasets.Dataset.from_dict({"input_ids": [[99]] * 3}).save_to_disk("saved", num_shards=3)
    datasets.Dataset.from_dict({"input_ids": ROWS}).save_to_disk("saved", num_shards=2)
    state = json.loads(Path("saved/state.json").read_text())
    state["_data_files"].reverse()
    Path("saved/state.json").write_text(json.dumps(state))
    write_records("saved/export/all.parquet", [{"input_ids": [98]}])
    assert main(["out", word]) == 0
    assert documents_in("out") == list(datasets.load_from_disk("saved")["input_ids"]) != ROWS
    assert main(["export", "saved/export"]) == 0 and documents_in("export") == [[98]]


@pytest.mark.parametrize("word", ["top", "top/saved/*.arrow"])
def test_a_damaged_data_set_is_refused(used, word, capsys):
    os.remove("top/saved/data-00001-of-00003.arrow")
    assert main(["out", word]) == 1
    assert "data-00001-of-00003.arrow is missing" in capsys.readouterr().err
    Path("top/saved/state.json").write_text('{"_data_')
    assert main(["out", word]) == 1
    assert "state.json: not a JSON object" in capsys.readouterr().err


def test_the_cache_of_load_dataset(datasets, capsys):
    write_records("a.jsonl", [{"input_ids": ids} for ids in ROWS])
    files = {"train": "a.jsonl", "test": "a.jsonl"}
    datasets.load_dataset("json", data_files=files, cache_dir="cache").map(lambda row: {"n": 1})
    assert main(["out", "cache"]) == 2 and "holds the splits" in capsys.readouterr().err
    assert main(["out", "cache", "--join-splits"]) == 0
    assert documents_in("out") == ROWS * 2


@pytest.mark.parametrize("word", ["both", "both/*", "both/*/*.arrow", "."])
def test_the_splits_of_a_dataset_dict_are_not_joined(datasets, word, capsys):
    parts = {"fit": ROWS[:9], "held": ROWS[9:]}
    splits = {name: datasets.Dataset.from_dict({"input_ids": ids}) for name, ids in parts.items()}
    datasets.DatasetDict(splits).save_to_disk("both")
    datasets.load_from_disk("both").shuffle(seed=1)
    assert main(["out", word]) == 2
    error = capsys.readouterr().err
    assert "`fit`" in error and "`held`" in error
    assert main(["out", "both/fit"]) == 0 and documents_in("out") == ROWS[:9]


@pytest.mark.parametrize("word", ["data", "data/**/*.*"])
@pytest.mark.parametrize(
    "names",
    [
        "train-00000-of-00001.parquet test-00000-of-00001.parquet",
        "train-00000-of-00001.parquet unsupervised-00000-of-00001.parquet",
        "train_gen-00000-of-00001.parquet train_sft-00000-of-00001.parquet",
        "fit-00000-of-00001.parquet held-00000-of-00001.parquet",
        "en/c4-train.00000.jsonl en/c4-validation.00000.jsonl",
        "Train/0.jsonl dev/0.jsonl",
    ],
)
def test_splits_are_told_by_their_names(names, word, capsys):
    paths = [f"data/{name}" for name in names.split()]
    for path in paths:
        write_records(path, [{"input_ids": [1]}])
    assert main(["out", word]) == 2
    error = capsys.readouterr().err
    assert all(path in error for path in paths) and "--join-splits" in error
    assert main(["out", *paths]) == 0 and "the inputs join splits" in capsys.readouterr().err


def test_one_split_is_no_join(capsys):
    for name in "en/train-0", "de/train-0", "latest", "constraints":
        write_records(f"test/{name}.jsonl", [{"input_ids": [1]}])
    Path("test/README.md").write_text("About")
    assert main(["out", "test/*"]) == 0 and len(documents_in("out")) == 4
    assert "splits" not in capsys.readouterr().err


def test_a_file_beside_its_packed_copy_is_refused(capsys):
    write_records("data/a.jsonl", [{"input_ids": [1]}])
    Path("data/a.jsonl.gz").touch()
    assert main(["out", "data"]) == 2 and "would double" in capsys.readouterr().err


@pytest.mark.parametrize("word", ["data", "data/*/*.jsonl", "data/**/*.jsonl"])
def test_a_folder_that_cannot_be_listed_is_not_empty(word, monkeypatch, capsys):
    for name in "open", "shut":
        write_records(f"data/{name}/a.jsonl", [{"input_ids": [1]}])

    def refusing(call):  # file permissions would not stop root
        def refuse(path="."):
            if Path(path).name == "shut":
                raise PermissionError(13, "Permission denied", str(path))
            return call(path)

        return refuse

    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    monkeypatch.setattr(os, "listdir", refusing(os.listdir))
    assert main(["out", word]) == 1
    assert "Permission denied: 'data/shut" in capsys.readouterr().err


def test_a_broken_link_is_not_absent(capsys):
    write_records("data/a.jsonl", [{"input_ids": [1]}])
    Path("data/more").symlink_to("/no/such/mount")
    assert main(["out", "data"]) == 1 and "data/more" in capsys.readouterr().err
