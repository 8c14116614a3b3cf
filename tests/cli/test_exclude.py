"""`exclude`: the rows of a run with a list, against those of the same run without one."""

import gzip
import json
import random
import shutil
from pathlib import Path

import formats
import numpy as np
import pytest
import xxhash
from driver import (
    BUILD,
    RIFFLE,
    dumped,
    fault,
    launch,
    refusal,
    riffle,
    rows_of,
    run_refusal,
    settings,
    write_h5,
)

PAD, BOS, EOS, FIRST, NO = 3, 1, 2, 100, -100  # token number n has the id FIRST + n
LENGTHS = random.Random(1).choices([2, 3, 5, 8, 13, 16, 17, 40], k=60)
OFFSETS = np.cumsum([0, *LENGTHS]).tolist()
TOKENS = OFFSETS[-1]
ON_DOUBLE = BUILD / "bin/riffle_on_double"


@pytest.fixture(autouse=True)
def web():
    formats.hdf5("web.h5", np.split(FIRST + np.arange(TOKENS), OFFSETS[1:-1]), "u2")


def write_list(entries, path="list.jsonl"):
    """Returns the ids that the entries exclude."""
    Path(path).write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    ranges = [e.get("tokens") or OFFSETS[e["document"] : e["document"] + 2] for e in entries]
    return {FIRST + token for first, end in ranges for token in range(first, end)}


def random_list(seed):
    draw = random.Random(seed)
    starts = draw.sample(range(TOKENS - 20), 14)
    entries = [{"tokens": [first, first + draw.choice([1, 1, 2, 20])]} for first in starts]
    entries += [{"document": number} for number in [0, 59, 7, 8, *draw.sample(range(60), 8)]]
    draw.shuffle(entries)
    return write_list(entries)


def without(rows, gone):
    """What docs/documents.md says a list makes of the rows. Each is (inputs, labels, positions)."""
    length, made = len(rows[0][0]), []
    for number, (inputs, labels, positions) in enumerate(rows):
        # In stored order, the neighbouring rows tell whose bos or eos stands at an edge.
        ids = [rows[number - 1][0][-1], *inputs, labels[-1], rows[(number + 1) % len(rows)][0][1]]
        out = [ids[c + (ids[c] == BOS) - (ids[c] == EOS)] in gone for c in range(1, length + 2)]
        counts = []
        for c in range(length):
            begins = c == 0 or out[c] != out[c - 1] or (positions[c] == 0 and not out[c])
            counts.append(0 if begins else counts[-1] + 1)
        kept = [PAD if out[c] else inputs[c] for c in range(length)]
        made.append(
            (kept, [NO if any(out[c : c + 2]) else labels[c] for c in range(length)], counts)
        )
    return made


LISTED = {"path": "web.h5", "exclude": "list.jsonl"}
FRAMED = {"bos": BOS, "eos": EOS, "add_eos": True}


@pytest.mark.parametrize(
    "source",
    [
        {},
        {"eos": FIRST + 30},
        {"packing": "documents", **FRAMED},
        {"packing": "documents", "mask_across_documents": False, **FRAMED},
        {"packing": "best_fit", **FRAMED},
        {"packing": "rows", "overlong": "truncate"},
    ],
    ids=str,
)
@pytest.mark.parametrize("seq_len", [5, 64])
def test_excluded_tokens_become_padding_and_the_others_stay(source, seq_len):
    gone, job = random_list(seq_len), {"pad_id": PAD, "seq_len": seq_len, "batch": 3}
    plain = rows_of({"path": "web.h5", **source}, **job)
    assert rows_of(LISTED | source, **job) == without(plain, gone) != plain


def test_each_label_comes_once_but_for_the_excluded_and_the_one_after_them():
    gone = random_list(1)
    job = settings(LISTED, epochs=1, pad_id=70000, batch=2)
    report = riffle("run", job, "--dump", "rows")
    labels = sorted(label for row in dumped("rows") for label in row["labels"] if label != NO)
    assert labels == [t for t in range(FIRST + 1, FIRST + TOKENS) if not {t - 1, t} & gone]
    inputs = [token for row in dumped("rows") for token in row["input_ids"]]
    assert sorted(set(inputs)) == [*sorted(set(range(FIRST, FIRST + TOKENS)) - gone), 70000]
    assert report["excluded_tokens"] == len(gone) == inputs.count(70000) - report["padding_tokens"]
    assert riffle("plan", job)["sources"][0]["excluded_tokens"] == len(gone)


def test_aligned_and_stored_labels_and_masks_do_not_leak():
    write_list([{"tokens": [2, 3]}, {"document": 2}])
    ids = FIRST + np.arange(15).reshape(3, 5)
    write_h5("rows.h5", ids)
    write_h5("rows.h5", ids % 5 != 1, "loss_mask")
    source, job = LISTED | {"path": "rows.h5", "packing": "rows"}, {"seq_len": 5, "pad_id": PAD}
    inputs = [[100, 101, PAD, 103, 104], [105, 106, 107, 108, 109], [PAD] * 5]
    positions = [[0, 1, 0, 0, 1], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]]
    labels = [[100, NO, NO, NO, 104], [105, NO, 107, 108, 109], [NO] * 5]
    assert rows_of(source, labels="aligned", **job) == [
        *zip(inputs, labels, positions, strict=True)
    ]
    write_h5("rows.h5", ids + 1, "labels")
    labels = [[101, NO, NO, 104, 105], [106, NO, 108, 109, NO], [NO] * 5]
    assert rows_of(source, **job) == [*zip(inputs, labels, positions, strict=True)]


@pytest.mark.parametrize(
    "ranks, job",
    [
        (3, {}),
        (4, {"layout": {"cp": 2}}),
        (2, {"layout": {"tp": 2}, "device": "cuda", "fanout": "nccl"}),
        pytest.param(4, {"layout": {"cp": 2}, "device": "cuda"}, marks=pytest.mark.slow),
        pytest.param(4, {"layout": {"cp": 2}, "engine": "direct"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_every_layout_and_device_gives_the_same_samples(ranks, job):
    if "device" in job and not ON_DOUBLE.exists():
        pytest.skip("this build has no CUDA")
    # So few entries that rounds with marks and without take turns.
    write_list([{"document": 5}, {"tokens": [300, 301]}, {"tokens": [500, 540]}])
    common = {"epochs": 3, "read_ahead": 512}
    alone = riffle("run", settings(LISTED, **common), "--digest")
    program = ON_DOUBLE if "device" in job else RIFFLE
    many = riffle(
        "run", settings(LISTED, **common, **job), "--digest", ranks=ranks, program=program
    )
    assert alone["excluded_tokens"] == 3 * (LENGTHS[5] + 41)
    for key in ("digest", "labels", "excluded_tokens"):
        assert many[key] == alone[key]


def test_a_list_may_be_saved_in_any_usual_way():
    write_list([{"tokens": [10, 30]}, {"document": 20}])
    clean = rows_of(LISTED)
    lines = ['\ufeff{"document":20}', "", ' { "tokens" : [ 20,30 ] }\t', '{"tokens": [10, 25]}']
    Path("list.jsonl").write_text("\r\n".join([*lines, '{"tokens": [7, 7]}', '{"document": 20}']))
    assert rows_of(LISTED) == clean
    # As pandas writes a table with both columns.
    Path("list.jsonl").write_text(
        '{"document":20.0,"tokens":null}\n{"document":null,"tokens":[10.0,3e1]}\n'
    )
    assert rows_of(LISTED) == clean
    Path("list.jsonl").write_text("\n")
    assert rows_of(LISTED) == rows_of("web.h5") != clean


@pytest.mark.parametrize(
    "entries, notice",
    [
        ([], "list.jsonl names no token"),
        ([{"tokens": [50, TOKENS]}], "list.jsonl names every token"),
        ([{"tokens": [51, TOKENS]}], ""),
        ([{"tokens": [0, 10]}], ""),
    ],
)
def test_a_list_of_nothing_or_of_everything_gets_a_notice(entries, notice):
    write_list(entries)
    done = launch("run", settings(LISTED | {"holdout": 50}), "--samples", 1)
    assert done.returncode == 0 and notice in done.stderr and bool(done.stderr) == bool(notice)


@pytest.mark.parametrize("entry", [{"document": 60}, {"tokens": [TOKENS, TOKENS + 1]}], ids=str)
def test_a_list_that_reaches_into_an_unfinished_file_names_that_file(entry):
    Path("shards").mkdir()
    shutil.copy("web.h5", "shards/0.h5")
    shutil.copy("web.h5", "shards/1.h5.tmp")
    Path("list.jsonl").write_text(json.dumps(entry))
    message = run_refusal(LISTED | {"path": "shards", "grows": True}, status=2)
    assert "1.h5 still has a temporary name" in message and "other data" not in message


@pytest.mark.parametrize(
    "line, cause",
    [
        (b'{"document": 60}', "no document 60, as the files have 60"),
        (b'{"tokens": [5, %d]}' % (TOKENS + 1), f"the files have {TOKENS} tokens"),
        (b'{"tokens": [9, 5]}', "reversed"),
        (b'{"Document": 1}', "no key `Document`"),
        (b'{"document": 1', "not JSON"),
        (b'{"document": 1}{"document": 2}', "not JSON"),
        (b'{"document": 1, "tokens": [1, 2]}', "2 keys"),
        (b'{"document": 1.5}', "whole number"),
        (b'{"document": 1e17}', "whole number"),
        (b'{"document": null}', "no key that has a value"),
        (b'{"document": -1}', "whole number"),
        (b'{"tokens": [1, 2, 3]}', "two whole numbers"),
        (b'{"tokens": [1, 18446744073709551618]}', "too big"),
        (b"17", "no object"),
        ('{"document": 1}'.encode("utf-16"), "UTF-16"),
        (gzip.compress(b'{"document": 1}', mtime=0), "compressed"),
    ],
    ids=range(16),
)
def test_a_bad_entry_is_refused_by_file_and_line(line, cause):
    Path("list.jsonl").write_bytes(b'{"document": 1}\n\n' + line + b"\n")
    message = run_refusal(LISTED, status=2)
    assert "list.jsonl: line 3: " in message and cause in message


def test_a_list_that_cannot_serve_is_refused_by_name():
    assert "list.jsonl: cannot open" in refusal("run", settings(LISTED), ranks=2, status=1)
    assert "not a regular file" in run_refusal(LISTED | {"exclude": "."}, status=2)
    write_list([{"document": 0}])
    formats.npy("bare.npy", [np.arange(100)])
    assert "no stored document bounds" in run_refusal(LISTED | {"path": "bare.npy"}, status=2)


@pytest.mark.slow
def test_a_list_may_have_ten_million_entries():
    Path("list.jsonl").write_text('{"document":1}\n' * 10**7)
    assert riffle("plan", settings(LISTED))["sources"][0]["excluded_tokens"] == LENGTHS[1]
    with open("list.jsonl", "a") as file:
        file.write('{"document":1}')
    assert "may have 10000000 entries" in run_refusal(LISTED, status=2)


def test_only_one_rank_reads_a_list():
    gone = random_list(2)
    job, env = settings(LISTED, epochs=1), fault("log", "open", "list.jsonl")
    done = launch("run", job, "--json", ranks=3, env=env)
    assert done.stderr.count("list.jsonl") == 1
    assert json.loads(done.stdout)["excluded_tokens"] == len(gone)


def test_show_and_locate_say_what_is_excluded():
    first = OFFSETS[1]
    write_list([{"document": 0}, {"tokens": [first + 1, first + 3]}])
    job = settings(LISTED | FRAMED, packing="documents", shuffle="none", seq_len=64, epochs=1)
    pieces = riffle("show", job, "--sample", 0)["pieces"][:8]
    counts = [1, LENGTHS[0], 1, 1, 1, 2, LENGTHS[1] - 3, 1]
    assert [(piece["count"], piece["excluded"]) for piece in pieces] == [
        *zip(counts, [True, True, True, False, False, True, False, False], strict=True)
    ]
    assert launch("show", job, "--sample", 0).stdout.count("; excluded\n") == 4
    for number, count in enumerate([LENGTHS[0], 2, 0]):
        assert riffle("locate", job, "--document", number)["samples"][0]["excluded"] == count
    assert "; excluded tokens: 1\n" in launch("locate", job, "--token", first + 2).stdout


def test_a_list_may_change_on_a_resume_and_a_replay_follows_each():
    expected, words = [], ["--ckpt", "ckpt", "--dump"]
    for stage, notice in enumerate(["", "has a new", "has lost its", "has a new"]):
        source, end = {"path": "web.h5"} if stage == 2 else LISTED, 10 * stage + 10
        random_list(stage)
        job = settings(source)
        riffle("run", job, "--samples", end, "--dump", "fresh")
        expected += dumped("fresh")[-10:]
        done = launch("run", job, "--samples", end, *words, f"live{stage}")
        assert (f"`default` {notice} `exclude` list" in done.stderr) == (stage > 0)
    assert dumped("live?") == expected

    # The same tokens in other words are no change.
    Path("list.jsonl").write_text(2 * Path("list.jsonl").read_text())
    assert "exclude" not in launch("run", job, "--samples", 40, "--ckpt", "ckpt").stderr
    copies = sorted(Path("ckpt").glob("exclude-*"))
    assert len(copies) == 3

    Path("list.jsonl").unlink()
    shutil.move("ckpt", "moved")
    riffle("run", job, "--replay", "moved", "--samples", 40, "--dump", "again", ranks=2)
    assert dumped("again") == expected
    row = next(row for row in expected if 0 in row["input_ids"][1:] and row["input_ids"][0])
    assert (
        riffle("show", job, "--sample", row["sample"], "--ckpt", "moved")["labels"] == row["labels"]
    )
    hits = riffle("locate", job, "--token", 0, "--ckpt", "moved", "--samples", 1000)["samples"]
    assert {hit["excluded"] for hit in hits if not 20 <= hit["sample"] < 30} == {1}

    for copy in copies:
        Path("moved", copy.name).write_text('{"tokens": [1, 2]}')
    done = launch("run", job, "--replay", "moved", "--samples", 40)
    assert done.returncode == 2 and "is not the `exclude` list that the run wrote" in done.stderr


def test_a_replay_opens_a_source_with_an_old_list_by_the_rules_that_the_run_did():
    """The gap in the numbering would end a source that grows."""
    Path("shards").mkdir()
    for number in 0, 1, 3:
        formats.hdf5(f"shards/{number}.h5", [FIRST + 100 * number + np.arange(100)], "u2")
    for stage in 1, 2:
        write_list([{"document": stage}])
        job = settings(LISTED | {"path": "shards"})
        riffle("run", job, "--samples", 10 * stage, "--ckpt", "ckpt", "--dump", f"live{stage}")
    riffle("run", job, "--replay", "ckpt", "--samples", 20, "--dump", "again")
    assert dumped("again") == dumped("live?")


def test_the_copy_of_a_list_is_named_by_a_hash_of_its_ranges():
    write_list([{"tokens": [50, 60]}, {"tokens": [5, 7]}, {"tokens": [7, 9]}])
    riffle("run", settings(LISTED), "--samples", 1, "--ckpt", "ckpt")
    name = xxhash.xxh3_64_intdigest(np.array([5, 4, 50, 10], "<u8").tobytes()) | 1
    copy = Path(f"ckpt/exclude-{name:016x}.jsonl").read_text()
    assert copy == '{"tokens": [5, 9]}\n{"tokens": [50, 60]}\n'


@pytest.mark.parametrize(
    "job",
    [{"carry_over": "join"}, {"carry_over": "mask"}, {"packing": "documents"}],
    ids=str,
)
def test_a_list_holds_through_a_new_length_and_growth(job):
    Path("shards").mkdir()
    for stage, seq_len in enumerate([8, 20]):
        part = OFFSETS[30 * stage : 30 * stage + 31]
        ids = FIRST + np.arange(part[0], part[-1])
        formats.hdf5(f"shards/{stage}.h5", np.split(ids, np.array(part[1:-1]) - part[0]), "u2")
        entries = [{"tokens": [t, t + 3]} for t in range(0, part[-1] - 3, 29)]
        entries = [e for e in entries if not OFFSETS[30] - 4 < e["tokens"][0] <= OFFSETS[30]]
        gone = write_list(entries + [{"document": d} for d in [4, 40][: stage + 1]])
        source = LISTED | {"path": "shards", "grows": True}
        config = settings(source, seq_len=seq_len, epochs=1, **job)
        end = 1000 if stage else 15
        riffle("run", config, "--samples", end, "--ckpt", "ckpt", "--dump", f"live{stage}")
    rows = dumped("live?")
    firsts = {FIRST + offset for offset in (OFFSETS if "packing" in job else [0])}
    labels = sorted(label for row in rows for label in row["labels"] if label != NO)
    assert labels == [
        t for t in range(FIRST, FIRST + TOKENS) if not {t - 1, t} & gone and t not in firsts
    ]
    assert not gone & {token for row in rows for token in row["input_ids"]}
    assert riffle("plan", config)["sources"][0]["excluded_tokens"] == len(gone)
    riffle("run", config, "--replay", "ckpt", "--dump", "again")
    assert dumped("again") == rows


def test_a_bad_list_leaves_the_run_as_it_was():
    write_list([{"document": 1}])
    riffle("run", settings(LISTED), "--samples", 5, "--ckpt", "ckpt")
    before = {path: path.read_bytes() for path in Path("ckpt").rglob("*.*")}
    Path("list.jsonl").write_text('{"document": 99}')
    assert "line 1" in refusal("run", "job.json", "--samples", 9, "--ckpt", "ckpt", status=2)
    assert {path: path.read_bytes() for path in Path("ckpt").rglob("*.*")} == before


def test_no_line_reaches_the_journal_before_its_list():
    write_list([{"document": 1}])
    job, env = settings(LISTED, journal="log/run.jsonl"), fault("enospc", "write", "exclude-")
    assert "exclude-" in refusal("run", job, "--samples", 5, "--ckpt", "ckpt", env=env, status=1)
    assert list(Path("log").iterdir()) == []
