"""`python -m riffle.tokenize --append`: new shards behind a folder's old ones."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest
from tokenizing import EOS, documents_in, tokenize, words, write_records  # noqa: F401

import riffle

pytestmark = pytest.mark.usefixtures("words")


def write_numbers(name, numbers):
    write_records(name, [{"text": f"w{n}"} for n in numbers])


def append(*arguments):
    return tokenize(*arguments, "--append", "--shard-tokens", "4")


def first_documents(count):
    return [[n, EOS] for n in range(count)]


def visible_files():
    paths = [path for path in Path("out").iterdir() if path.is_file()]
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def loaded():
    """The documents that a job finds in the folder at this moment."""
    source = {"path": "out", "grows": True}
    with riffle.Loader(
        seq_len=2, packing="rows", shuffle="none", epochs=1, sources=[source]
    ) as job:
        return [[int(batch["input_ids"][0, 0]), int(batch["labels"][0, 0])] for batch in job]


@pytest.fixture
def folder(words):  # noqa: F811
    write_numbers("in/1.jsonl", range(3))
    assert tokenize("in", "--shard-tokens", "4") == 0
    write_numbers("in/2.jsonl", range(3, 10))
    return visible_files()


def test_new_shards_follow_the_old_ones_which_stay_as_they_are(folder, capsys):
    capsys.readouterr()
    assert append("in", "--json", "--jobs", "3") == 0
    printed = capsys.readouterr()
    totals = {"tokens": 20, "documents": 10, "shards": 6, "eos": EOS}
    assert json.loads(printed.out) == totals | dict(new_tokens=14, new_documents=7, new_shards=4)
    assert "holds them already: in/1.jsonl\n" in printed.err
    write_numbers("0.jsonl", [10])
    assert append("0.jsonl") == 0 and '"grows": true' in capsys.readouterr().out
    assert documents_in("out") == loaded() == first_documents(11)
    del folder["tokenize.json"]
    assert folder.items() <= visible_files().items()


def test_it_may_begin_a_folder():
    write_numbers("1.jsonl", range(3))
    assert append("1.jsonl") == 0 and documents_in("out") == first_documents(3)


@pytest.mark.parametrize("has_hashes", [True, False], ids=["this release", "the last release"])
def test_an_input_that_was_touched_moved_or_copied_is_not_taken_twice(folder, has_hashes, capsys):
    if not has_hashes:
        record = json.loads(Path("out/tokenize.json").read_text())
        del record["hashes"]
        Path("out/tokenize.json").write_text(json.dumps(record))
    os.rename("in", "moved")
    assert append("moved") == 0 and "moved/1.jsonl (as " in capsys.readouterr().err
    before = visible_files()
    os.utime("moved/2.jsonl", (0, 0))
    shutil.copy("moved/2.jsonl", "moved/3.jsonl")
    assert append("moved", "--json") == 0
    assert json.loads(capsys.readouterr().out)["new_shards"] == 0
    assert visible_files() == before and documents_in("out") == first_documents(10)


def lengthen():
    write_numbers("in/1.jsonl", range(4))


def compress():
    Path("in/1.jsonl.gz").write_bytes(gzip.compress(Path("in/1.jsonl").read_bytes()))
    os.remove("in/1.jsonl")


def change_tokenizer():
    path = Path("words/tokenizer.json")
    path.write_text(path.read_text().replace("w99", "other"))


def add_mask():
    write_records("in/2.jsonl", [{"input_ids": [1, 2], "labels": [-100, 2]}])


@pytest.mark.parametrize(
    "change, flags, message",
    [
        (lengthen, [], "1.jsonl already, and the two differ"),
        (compress, [], "1.jsonl already, and the two differ"),
        (change_tokenizer, [], "other --tokenizer"),
        (None, ["--eos", "none"], "other --eos"),
        (None, ["--allow-special"], "other --allow-special"),
        (add_mask, ["--field", "input_ids"], "other --field"),
        (lambda: os.remove("out/part-00000.h5"), [], "part-00000.h5 is missing"),
        (lambda: Path("out/part-00002.h5").touch(), [], "part-00002.h5 is none of the folder's"),
    ],
)
def test_a_refused_append_leaves_the_folder_as_it_was(folder, change, flags, message, capsys):
    if change:
        change()
    before = visible_files()
    assert append("in", *flags) != 0
    assert message in capsys.readouterr().err and visible_files() == before


def test_old_shards_are_not_written_again_for_a_mask(capsys):
    write_records("1.jsonl", [{"input_ids": [1, 2]}])
    assert append("1.jsonl") == 0
    before = visible_files()
    write_records("2.jsonl", [{"input_ids": [1, 2], "labels": [-100, 2]}])
    assert append("2.jsonl", "--allow-unmasked") == 1
    assert "2.jsonl:1: it has a mask" in capsys.readouterr().err and visible_files() == before


def test_records_need_the_mask_that_the_old_shards_have(capsys):
    write_records("1.jsonl", [{"input_ids": [1, 2], "labels": [-100, 2]}])
    write_records("2.jsonl", [{"input_ids": [3, 4]}])
    assert append("1.jsonl") == 0 and append("2.jsonl") == 1
    assert "give --allow-unmasked" in capsys.readouterr().err
    assert append("2.jsonl", "--allow-unmasked") == 0
    assert documents_in("out", "loss_mask") == [[0, 1, 1], [1, 1, 1]]


def test_without_the_flag_nothing_is_appended(folder, capsys):
    assert tokenize("in") == 2 and "give --append" in capsys.readouterr().err
    assert append("in") == 0
    assert tokenize("in/1.jsonl") == 2 and "give --append" in capsys.readouterr().err


def interrupted_append(rename, *arguments):
    """Stops in place of that rename, which ends a step. False if there are fewer."""
    renames = iter(range(rename, -1, -1))

    def counted(real):
        def call(*arguments):
            if next(renames) == 0:
                raise KeyboardInterrupt
            return real(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "rename", counted(Path.rename))
        patch.setattr(Path, "replace", counted(Path.replace))
        return append(*arguments) == 130


def test_after_a_stop_at_any_step_a_job_finds_a_beginning_and_the_append_goes_on(folder):
    shutil.copytree("out", "before")
    found, step = set(), 0
    while interrupted_append(step, "in"):
        found.add(count := len(loaded()))
        assert loaded() == first_documents(count)
        whole = {p.name: p.stat().st_mtime_ns for p in Path("out").rglob("part-*.h5")}
        assert append("in") == 0 and documents_in("out") == first_documents(10)
        rewritten = [n for n, made in whole.items() if Path("out", n).stat().st_mtime_ns != made]
        assert len(rewritten) <= 1 and not Path("out/.unfinished").exists()
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        step += 1
    assert found == {3, 5, 7, 9}


def test_an_unfinished_append_of_other_inputs_must_be_given_up(folder, capsys):
    write_numbers("other.jsonl", [3])
    assert interrupted_append(2, "in")
    assert append("other.jsonl") != 0
    assert "remove out/.unfinished" in capsys.readouterr().err
    shutil.rmtree("out/.unfinished")
    assert append("other.jsonl") == 0 and documents_in("out") == first_documents(4)
