"""A mask is never lost: it is read, or the error names the setting that settles it."""

import h5py
import numpy as np
import pytest
from driver import dumped, launch, refusal, riffle, rows_of, run_refusal, settings, write_h5
from formats import ragged

IDS = np.arange(100, 100 + 30 * 9).reshape(30, 9)
COUNTS = np.broadcast_to(np.arange(9) > 3, IDS.shape)
EXPECTED = np.where(COUNTS, IDS, -100)[:, 1:].tolist()
UNMASKED = IDS[:, 1:].tolist()
JOB = {"packing": "rows", "seq_len": 8}


def write(path="a.h5", **arrays):
    for name, values in arrays.items():
        write_h5(path, values, name)
    return path


def labels_of(path="a.h5", **source):
    return [labels for _, labels, _ in rows_of({"path": path, **source}, **JOB)]


def refused(status, **source):
    return run_refusal({"path": "a.h5", **source}, status, **JOB)


def both_ways(source, **job):
    """The rows, which are the same after `riffle pack`."""
    rows = rows_of(source, **job)
    riffle("pack", "packed.h5", "--force", source)
    assert rows_of("packed.h5", **job) == rows
    return rows


@pytest.mark.parametrize("name", ["completion_mask", "assistant_masks", "label_mask", "Loss_Mask"])
def test_the_usual_names_are_read(name):
    write(input_ids=IDS, **{name: COUNTS})
    assert labels_of() == EXPECTED


@pytest.mark.parametrize(
    "name, values, key",
    [
        ("mask", COUNTS, "mask_dataset"),
        ("responseMask", COUNTS.astype("i8"), "mask_dataset"),
        ("is_answer", COUNTS.astype("i1"), "mask_dataset"),
        ("weights", (COUNTS / IDS).astype("f4"), "mask_dataset"),
        ("masks/loss_mask", COUNTS, "mask_dataset"),
        ("targets", np.where(COUNTS, IDS, -100), "labels_dataset"),
        ("y", np.where(COUNTS, IDS, -100), "labels_dataset"),
    ],
)
def test_what_looks_like_a_mask_must_be_named(name, values, key):
    write(input_ids=IDS, token_type_ids=COUNTS.astype("i1"), lengths=np.full(30, 9))
    assert labels_of() == UNMASKED
    write(**{name: values})
    error = refused(2)
    assert f"/{name} looks like" in error and f"`{key}`" in error
    assert labels_of(**{key: name}) == EXPECTED
    assert labels_of(**{key: "none"}) == labels_of(loss_mask=False) == UNMASKED
    assert "no dataset /other" in refused(2, **{key: "other"})


def test_of_two_masks_one_must_be_named():
    write(input_ids=IDS, loss_mask=COUNTS | True, completion_mask=COUNTS)
    assert "`mask_dataset`" in refused(2)
    assert labels_of(mask_dataset="completion_mask") == EXPECTED


@pytest.mark.parametrize(
    "filler, dtype, setting",
    [(-1, "i8", -1), (-100, "u2", -100), (-1, "u2", -1), (65436, "i4", 65436), (0, "i4", 0)],
)
@pytest.mark.parametrize("shift", [0, 1])
def test_labels_that_mask_in_another_way(filler, dtype, setting, shift):
    labels = np.where(COUNTS, IDS, filler).astype(dtype)
    write(input_ids=IDS[:, : 9 - shift], labels=labels[:, shift:])
    assert "`ignore_label`" in refused(1)
    assert labels_of(ignore_label=setting) == EXPECTED


@pytest.mark.parametrize("filler, dtype", [(-1, "i4"), (-100, "u2")])
def test_such_a_label_is_found_past_what_opening_looks_at(filler, dtype):
    tokens = np.arange(70000) % 65536
    labels = tokens.astype(dtype)
    write("sound.h5", tokens=tokens, labels=labels)
    riffle("verify", "sound.h5")
    labels[30000] = np.array(filler).astype(dtype)
    write(tokens=tokens, labels=labels)
    assert "label 30000 is" in run_refusal("a.h5", 1, seq_len=1000)


def test_a_wrapped_label_in_the_last_column_alone_is_refused():
    write(input_ids=IDS[:, :8], labels=np.where(np.arange(8) < 7, IDS[:, 1:], -100).astype("u2"))
    assert "wrapped into uint16" in refused(1)


def test_a_mask_of_negative_values_is_refused():
    write(input_ids=IDS, loss_mask=np.where(COUNTS, 1, -100))
    assert "negative" in refused(1)


def test_labels_of_the_answer_alone_are_no_classifiers():
    write(input_ids=IDS, labels=IDS[:, 7:])
    assert "/labels has not the shape" in refused(1)


def test_a_row_that_ends_in_equal_tokens_is_not_taken_for_padding():
    ids = np.minimum(IDS, IDS[:, 4:5])
    write(data=np.stack([ids[:, :8], np.broadcast_to(np.arange(8) > 1, (30, 8)), ids[:, 1:]], 1))
    assert labels_of()[0] == [-100, -100, 103, 104, 104, 104, 104, 104]


def test_no_token_is_added_outside_padding():
    write(input_ids=IDS, attention_mask=~COUNTS)
    source = {"path": "a.h5", "packing": "documents"}
    assert "with padding" in run_refusal(source | {"eos": 2, "add_eos": True}, 2)
    assert rows_of(source | {"bos": 1})[0][0][:2] == [1, 100]


def test_labels_that_are_a_column_short_are_refused():
    write(input_ids=IDS, labels=EXPECTED)
    assert "/labels has not the shape" in refused(1)
    assert labels_of(labels_dataset="none") == UNMASKED
    ragged("b.h5", IDS, name="input_ids")
    ragged("b.h5", np.array(EXPECTED), name="labels")
    assert "but 8 values" in refused(1, path="b.h5")


@pytest.mark.parametrize("name", ["loss_mask", "labels", "position_ids"])
def test_a_shard_that_lacks_what_the_others_have_is_refused(name):
    values = {"loss_mask": COUNTS, "labels": np.where(COUNTS, IDS, -100)}.get(name, (IDS - 100) % 9)
    write("s0.h5", input_ids=IDS, attention_mask=IDS > 0, **{name: values})
    write("s1.h5", input_ids=IDS, attention_mask=IDS > 0)
    assert "s1.h5 has none" in refused(1, path="s*.h5")
    for words in ["pack", "out.h5"], ["verify"]:
        assert "--partial-mask" in refusal(*words, "s*.h5", status=1)
    assert labels_of("s*.h5", partial_mask=True)[30:] == UNMASKED


def test_a_third_plane_must_be_the_labels():
    write(data=np.stack([IDS, COUNTS, COUNTS], axis=1))
    assert "`labels_dataset`" in refused(1)
    assert labels_of(labels_dataset="none") == EXPECTED


def test_five_planes_have_position_ids():
    positions = [0, 1, 2, 0, 1, 2, 3, 4]
    planes = [range(10, 18), [1] * 8, range(11, 19), [2, 1, 0, 4, 3, 2, 1, 0], positions]
    write_h5("a.h5", [planes] * 2, "data", chunks=(1, 2, 8), compression="gzip")
    assert both_ways("a.h5", **JOB) == [(list(range(10, 18)), list(range(11, 19)), positions)] * 2
    write("b.h5", data=[[*planes[:4], [0] * 8]])
    assert "`positions_dataset`" in refused(1, path="b.h5")


def test_an_inverted_mask_is_refused_until_it_is_declared():
    counts = np.arange(8) < 3
    inputs, labels = np.where(counts, IDS[:, :8], 0), np.where(counts, IDS[:, 1:], 0)
    write(data=np.stack([inputs, np.broadcast_to(~counts, inputs.shape), labels], axis=1))
    assert "`invert_mask`" in refused(1)
    assert labels_of(invert_mask=False)[0][:3] == [-100] * 3
    assert labels_of(invert_mask=True) == np.where(counts, labels, -100).tolist()


@pytest.mark.parametrize(
    "attention, labels, positions",
    [
        ([0, 0, 0, 1, 1, 1, 1, 1], [-100, -100, -100, 14, 15, 16, 17], [0, 1, 2, 0, 1, 2, 3]),
        ([1, 1, 1, 1, 0, 0, 0, 0], [11, 12, 13, -100, -100, -100, -100], [0, 1, 2, 3, 0, 1, 2]),
        ([1, 1, 1, 2, 2, 3, 3, 0], [11, 12, 13, 14, 15, 16, -100], [0, 1, 2, 0, 1, 0, 1]),
    ],
)
def test_an_attention_mask_marks_padding_and_sequences(attention, labels, positions):
    write(input_ids=[range(10, 18)], attention_mask=[attention], loss_mask=[[1] * 8])
    assert both_ways("a.h5", packing="rows", seq_len=7) == [
        (list(range(10, 17)), labels, positions)
    ]


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("masks", [False, True])
def test_stored_position_ids_begin_sequences_wherever_a_sample_is_cut(ranks, masks):
    lengths = np.random.default_rng(4).integers(1, 12, 300)
    positions = np.concatenate([np.arange(length) for length in lengths])
    write(tokens=np.arange(len(positions)), position_ids=positions)
    job = {"seq_len": 10, "tail": "drop", "mask_across_documents": masks, "shuffle": "global"}
    rows = rows_of("a.h5", ranks=ranks, **job)
    assert len(rows) == (len(positions) - 1) // 10
    for inputs, labels, got in rows:
        assert got == [min(positions[id], column) for column, id in enumerate(inputs)]
        assert labels == [-100 if masks and positions[id + 1] == 0 else id + 1 for id in inputs]


def test_position_ids_that_do_not_count_from_0_are_refused():
    write(input_ids=IDS, position_ids=(IDS - 100) % 3 + 1)
    assert "`positions_dataset`" in refused(1)
    assert labels_of(positions_dataset="none") == UNMASKED


def with_answers_at(starts, length=200):
    ids = np.arange(len(starts) * length).reshape(-1, length)
    return write(tokens=ids, loss_mask=np.equal.outer(starts, np.arange(length)))


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("packing", ["best_fit", "documents"])
def test_documents_that_truncation_leaves_no_label_are_dropped_and_counted(packing, ranks):
    starts = np.random.default_rng(6).integers(0, 200, 5000)
    source = {"path": with_answers_at(starts), "packing": packing, "overlong": "truncate"}
    kept = np.flatnonzero((starts > 0) & (starts <= 100))
    done = riffle("run", settings(source, seq_len=100, epochs=1), "--dump", "d", ranks=ranks)
    assert (done["unlabelled_documents"], done["labels"]) == (5000 - len(kept), len(kept))
    assert {id // 200 for row in dumped("d") for id in row["input_ids"] if id} == set(kept)
    assert launch("run", "job.json").stderr.count("truncation leaves no label") == 1


@pytest.mark.parametrize("packing", ["best_fit", "documents", "rows"])
def test_a_source_with_no_label_left_is_an_error(packing):
    source = {"path": with_answers_at([150] * 40), "packing": packing, "overlong": "truncate"}
    assert "no label is left" in run_refusal(source, 2, seq_len=100)
    write("b.h5", tokens=IDS, loss_mask=IDS < 0)
    assert "its mask counts no token" in run_refusal("b.h5", 2)
    with h5py.File("a.h5", "a") as file:
        file["loss_mask"][37, 5] = True
    assert riffle("run", settings(source, seq_len=100, epochs=1))["labels"] == 1


def test_rows_that_truncation_leaves_no_label_get_a_notice():
    source = {"path": with_answers_at([5, 150, 7] * 10), "packing": "rows", "overlong": "truncate"}
    assert "in 10 of 30 rows" in launch("run", settings(source, seq_len=100, epochs=1)).stderr


def test_a_resume_is_refused_if_such_documents_were_kept_before():
    source = {"path": with_answers_at([5, 150] * 20), "packing": "best_fit", "overlong": "truncate"}
    job = settings(source | {"keep_unlabelled": True}, seq_len=100, epochs=1)
    riffle("run", job, "--ckpt", "c", "--samples", 10)
    drops = ["--set", "sources.default.keep_unlabelled=false"]
    assert "`keep_unlabelled: true`" in refusal("run", job, "--ckpt", "c", *drops, status=2)
    assert riffle("run", job, "--ckpt", "c")["position"] == 40


@pytest.mark.parametrize("packing", ["concat", "rows"])
def test_documents_that_only_begin_with_a_marker(packing):
    write(tokens=[[1, 5, 6, 7, 1, 8, 9, 1, 10, 11, 12]])
    job = {"seq_len": 10, "packing": packing, "mask_across_documents": True}
    [(_, labels, positions)] = rows_of({"path": "a.h5", "bos": 1}, **job)
    assert positions == [0, 1, 2, 3, 0, 1, 2, 0, 1, 2]
    assert labels == [5, 6, 7, -100, 8, 9, -100, 10, 11, 12]
    assert "nowhere in the tokens" in run_refusal({"path": "a.h5", "bos": 3}, 2, **job)


@pytest.mark.parametrize("name", ["tokens", "labels", "loss_mask", "doc_offsets", "other"])
@pytest.mark.parametrize("cause", ["newer HDF5", "link to something that is missing"])
def test_a_dataset_that_cannot_be_opened_is_never_absent(name, cause):
    write(**{"lengths" if name == "tokens" else "input_ids": np.arange(90)})
    with h5py.File("a.h5", "a") as file:
        if "link" in cause:
            file[name] = h5py.ExternalLink("gone.h5", "/x")
        else:
            file[name] = np.arange(90)
            address = file[name].id.get_offset().to_bytes(8, "little")
    if "newer" in cause:  # a version of the layout message that no library has yet
        with open("a.h5", "r+b") as file:
            file.seek(file.read().index(b"\3\1" + address))
            file.write(b"\x09")
    error = run_refusal("a.h5", 1)
    assert f"/{name} exists, but cannot be opened" in error and cause in error
