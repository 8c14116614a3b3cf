"""Labels, masks and sequence bounds of tokenized records."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from tokenizing import EOS, attribute_in, documents_in, tokenize, words, write_records  # noqa: F401

import riffle
from riffle.tokenize.__main__ import main

IDS, MASK = [10, 11, 12, 13, 2], [0, 0, 0, 1, 1]
LABELS = [-100, -100, -100, 13, 2]
FORMATS = pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])


def wrapped(kind):
    return np.array(LABELS).astype(kind).tolist()


SAME = {
    "labels": ({"labels": LABELS, "attention_mask": [1] * 5}, ""),
    "Labels": ({" Labels": LABELS}, ""),
    "minus one": ({"labels": [-1, -1, -1, 13, 2]}, ""),
    "uint16": ({"labels": wrapped(np.uint16)}, ""),
    "uint32": ({"labels": wrapped(np.uint32)}, ""),
    "loss_mask": ({"loss_mask": [0.0, 0.0, 0.0, 1.0, 1.0]}, ""),
    "completion_mask": ({"completion_mask": list(map(bool, MASK)), "labels": IDS}, ""),
    "both": ({"completion_mask": [0, 0, 1, 1, 1], "assistant_masks": [1, 0, 0, 1, 1]}, ""),
    "harmless": ({"labels": LABELS, "token_type_ids": MASK[::-1], "label": 3, "id": [1]}, ""),
    "padded": (
        {
            "input_ids": [0, *IDS, 0],
            "attention_mask": [0, 1, 1, 1, 1, 1, 0],
            "labels": [0, *LABELS, -100],
        },
        "",
    ),
    "named": ({"is_answer": MASK}, "--mask is_answer"),
    "named labels": ({"targets": LABELS}, "--mask targets"),
    "ignored": ({"labels": [7], "loss_mask": MASK}, "--ignore labels"),
    "shifted": ({"labels": [*LABELS[1:], -100]}, "--shifted"),
    "one short": ({"labels": LABELS[1:]}, "--shifted"),
    "last label apart": (
        {"input_ids": IDS[:-1], "labels": IDS[1:], "loss_mask": MASK[1:]},
        "--shifted",
    ),
    "shifted and padded": (
        {"input_ids": [*IDS, 0], "attention_mask": [1] * 5 + [0], "labels": [*LABELS[1:], 0]},
        "--shifted",
    ),
}


@FORMATS
@pytest.mark.parametrize("case", SAME)
def test_every_form_of_a_mask_gives_the_same_labels(name, case, capsys):
    fields, flags = SAME[case]
    write_records(name, [{"input_ids": IDS} | fields])
    assert main(["out", name, *flags.split()]) == 0
    assert documents_in("out") == [IDS] and documents_in("out", "loss_mask") == [MASK]
    Path("job.yaml").write_text(capsys.readouterr().out)
    sample = riffle.Loader("job.yaml", seq_len=4, epochs=1).show(0)
    assert sample.labels.tolist() == [-100, -100, 13, 2]


@pytest.mark.parametrize(
    "kind",
    [pa.list_(pa.int32(), 5), pa.list_view(pa.int64()), pa.fixed_shape_tensor(pa.int16(), [5])],
    ids=["fixed", "view", "tensor"],
)
def test_other_kinds_of_lists_in_arrow(kind):
    table = pa.table({"input_ids": pa.array([IDS] * 3, kind), "y": pa.array([LABELS] * 3, kind)})
    with pa.ipc.new_file("a.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=2)
    assert main(["out", "a.arrow"]) == 1 and main(["out", "a.arrow", "--mask", "y"]) == 0
    assert documents_in("out") == [IDS] * 3 and documents_in("out", "loss_mask") == [MASK] * 3


def test_labels_wrapped_into_uint64():
    write_records("a.jsonl", [{"input_ids": IDS, "labels": wrapped(np.uint64)}])
    write_records("b.parquet", [{"input_ids": IDS, "labels": np.array(LABELS).astype(np.uint64)}])
    assert main(["out", "a.jsonl", "b.parquet"]) == 0
    assert documents_in("out", "loss_mask") == [MASK, MASK]


def test_an_id_that_looks_like_a_wrapped_label_is_a_label():
    write_records("a.jsonl", [{"input_ids": [1, 65436, 156], "labels": [-100, 65436, 156]}])
    assert main(["out", "a.jsonl"]) == 0
    assert documents_in("out", "loss_mask") == [[0, 1, 1]]


@FORMATS
@pytest.mark.parametrize(
    "fields, flags, message",
    [
        ({"labels": [*LABELS[1:], -100]}, "--skip-bad", "give --shifted"),
        ({"labels": LABELS[1:]}, "--skip-bad", "give --shifted"),
        ({"loss_mask": MASK[1:]}, "--skip-bad", "give --shifted"),
        ({"labels": LABELS}, "--shifted", "leave out --shifted"),
        ({"labels": [-100, 50, -100, -100, -100]}, "", "give --ignore labels"),
        ({"labels": [1, 2]}, "", "give --ignore labels"),
        ({"labels": json.dumps(LABELS)}, "", "give --ignore labels"),
        ({"loss_mask": [0, 0, 0.5, 1, 1]}, "", "give --ignore loss_mask"),
        ({"attention_mask": [1]}, "", "an entry for each of the 5 ids"),
        ({"response_mask": [1] * 5}, "--skip-bad", "give --mask response_mask"),
        ({"label_ids": LABELS}, "", "give --mask label_ids"),
        ({"y": LABELS}, "", "give --mask y"),
        ({"trainable": MASK}, "", "give --mask trainable"),
        ({}, "--mask typo", "the mask `typo` that --mask names"),
        ({"labels": [-100] * 5}, "", "no token to train on"),
        ({"position_ids": [0, 1, 5, 6, 7]}, "", "give --ignore position_ids"),
        ({"seq_lengths": [2, 2]}, "", "must add up to the 5 ids"),
    ],
)
def test_what_is_not_understood_is_refused(name, fields, flags, message, capsys):
    write_records(name, [{"input_ids": IDS} | fields])
    assert main(["out", name, *flags.split()]) == 1
    assert message in capsys.readouterr().err and not documents_in("out")


@FORMATS
def test_text_is_not_taken_in_place_of_masked_ids(name, words, capsys):  # noqa: F811
    write_records(name, [{"text": "w1", "input_ids": IDS, "labels": LABELS}])
    assert tokenize(name) == 1
    assert "give --field input_ids to keep the loss mask" in capsys.readouterr().err
    assert tokenize(name, "--field", "text") == 0 and documents_in("out") == [[1, EOS]]


@FORMATS
def test_labels_that_hide_nothing_leave_plain_documents(name, words, capsys):  # noqa: F811
    write_records(name, [{"input_ids": IDS, "labels": IDS}, {"input_ids": [1]}])
    write_records(f"b{name}", [{"text": "w1", "input_ids": IDS, "labels": IDS}])
    assert tokenize(name, f"b{name}") == 0
    assert documents_in("out") == [[*IDS, EOS], [1, EOS], [1, EOS]]
    assert '"eos": 100' in capsys.readouterr().out
    with h5py.File("out/part-00000.h5") as file:
        assert "loss_mask" not in file


def test_an_added_eos_counts_if_the_token_before_it_does():
    write_records("a.jsonl", [{"input_ids": [5, 6], "loss_mask": m} for m in ([0, 1], [1, 0])])
    assert main(["out", "a.jsonl", "--eos", "2"]) == 0
    assert documents_in("out", "loss_mask") == [[0, 1, 1], [1, 0, 0]]
    assert attribute_in("out", "eos") == 2


def test_an_eos_that_ends_turns_is_neither_recorded_nor_suggested(capsys):
    write_records("a.jsonl", [{"input_ids": [5, 2, 6, 2], "loss_mask": [0, 0, 1, 1]}])
    assert main(["out", "a.jsonl", "--eos", "2"]) == 0
    assert attribute_in("out", "eos") is None
    assert capsys.readouterr().out.endswith('- {"path": "out", "packing": "best_fit"}\n')


@FORMATS
@pytest.mark.parametrize("masked_first", [True, False])
def test_records_that_lack_the_mask_of_others_need_a_flag(name, masked_first, capsys):
    step = 1 if masked_first else -1
    write_records(
        name, ([{"input_ids": IDS, "labels": LABELS}] * 3 + [{"input_ids": IDS}] * 3)[::step]
    )
    arguments = ["out", name, "--shard-tokens", "1", "--skip-bad"]
    assert main(arguments) == 1
    assert "lacks the mask from `labels`" in capsys.readouterr().err
    assert main([*arguments, "--allow-unmasked"]) == 0
    assert documents_in("out", "loss_mask") == ([MASK] * 3 + [[1] * 5] * 3)[::step]


def test_a_late_mask_reaches_every_shard_also_across_an_interruption():
    plain, masked = {"input_ids": IDS, "labels": IDS}, {"input_ids": IDS, "labels": LABELS}
    write_records("a.jsonl", [plain] * 3 + [masked, plain, plain])
    Path("b.jsonl").write_text("{")
    arguments = ["out", "a.jsonl", "b.jsonl", "--shard-tokens", "1"]
    assert main(arguments) == 1
    made = Path("out/.unfinished/part-00000.h5").stat().st_mtime_ns
    write_records("b.jsonl", [plain])
    assert main(arguments) == 0
    assert documents_in("out", "loss_mask") == [[1] * 5] * 3 + [MASK] + [[1] * 5] * 3
    assert Path("out/part-00000.h5").stat().st_mtime_ns == made


def test_a_changed_mask_in_the_part_that_is_done_is_refused(capsys):
    write_records("a.jsonl", [{"input_ids": IDS, "loss_mask": MASK}] * 2 + [{}])
    assert main(["out", "a.jsonl", "--shard-tokens", "1"]) == 1
    write_records("a.jsonl", [{"input_ids": IDS, "loss_mask": MASK[::-1]}] * 3)
    assert main(["out", "a.jsonl", "--shard-tokens", "1"]) == 1
    assert "already tokenized has changed" in capsys.readouterr().err


@FORMATS
@pytest.mark.parametrize(
    "fields",
    [
        {"position_ids": [0, 1, 0, 1, 2]},
        {"position_ids": [2, 3, 2, 3, 4]},
        {"seq_lengths": [2, 3]},
        {"attention_mask": [1, 1, 2, 2, 2]},
        {
            "input_ids": [0, *IDS],
            "attention_mask": [0, 1, 1, 1, 1, 1],
            "position_ids": [1, 0, 1, 0, 1, 2],
        },
    ],
    ids=["positions", "from 2", "lengths", "numbered", "padded"],
)
def test_sequences_inside_a_record_reach_the_batch(name, fields, capsys):
    write_records(name, [{"input_ids": IDS}, {"input_ids": IDS} | fields])
    assert main(["out", name, "--shard-tokens", "1", "--eos", "3"]) == 0
    Path("job.yaml").write_text(capsys.readouterr().out)
    loader = riffle.Loader("job.yaml", seq_len=5, shuffle="none")
    positions = [loader.show(n).position_ids.tolist() for n in (0, 1)]
    assert positions == [[0, 1, 2, 3, 4], [0, 1, 0, 1, 2]]
