"""`run --replay`, `show` and `locate` follow a run through its changes of `seq_len`."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from driver import BUILD, dumped, launch, refusal, riffle, settings, write_h5

ON_DOUBLE = BUILD / "bin/riffle_on_double"
STAGES = [(16, 21), (40, 32), (8, 61)]  # each job's seq_len, and the sample at which it stops
END = STAGES[-1][1]
TOKENS = 21 * 16 + 11 * 40 + 29 * 8


class Run(NamedTuple):
    reports: list[dict]
    rows: list[dict]

    @property
    def digest(self):
        return f"{sum(int(report['digest'], 16) for report in self.reports) % 2**64:016x}"


def add_shard(number):
    """Tokens count their offsets."""
    Path("web").mkdir(exist_ok=True)
    write_h5(f"web/{number}.h5", np.arange(1000 * number, 1000 * number + 1000, dtype="u2"))
    write_h5(f"web/{number}.h5", [*range(0, 1000, 23), 1000], "doc_offsets")


def train(restarts=False, **job):
    """Each job has a new length and a new shard. It leaves its settings in stage-N.json."""
    reports = []
    for number, (seq_len, end) in enumerate(STAGES):
        add_shard(number)
        source = {"name": "web", "path": "web", "grows": True, "restart": restarts * number}
        path = Path(settings(source, seq_len=seq_len, **job)).rename(f"stage-{number}.json")
        flags = ["--ckpt", "c", "--samples", end, "--dump", f"job{number}", "--digest"]
        reports.append(riffle("run", path, *flags))
    return Run(reports, dumped("job?"))


def replay(stage, *flags, **options):
    words = ["--replay", "c", "--samples", END, "--digest", "--dump", "again", *flags]
    return riffle("run", f"stage-{stage}.json", *words, **options)


@pytest.mark.parametrize(
    "job",
    [
        {"carry_over": "join"},
        {"carry_over": "mask"},
        {"shuffle": "blocks", "block_samples": 4, "window_blocks": 3},
        {"packing": "best_fit"},
        {"restarts": True},
    ],
    ids=lambda job: "-".join(map(str, job.values())),
)
def test_either_settings_file_replays_shows_and_locates_every_stage(job):
    run = train(**job)
    assert [report["run_tokens"] for report in run.reports] == [336, 776, TOKENS]
    assert run.reports[-1]["sources"][0]["tokens_given"] == TOKENS
    for stage in 0, 1:
        report = replay(stage)
        assert dumped("again") == run.rows and report["digest"] == run.digest
        assert (report["samples"], report["tokens"], report["run_tokens"]) == (END, TOKENS, TOKENS)
        for key in "labels", "padding_tokens", "batches":
            assert report[key] == sum(original[key] for original in run.reports), key
        for row in run.rows[20], run.rows[21], run.rows[60]:
            flags = [f"stage-{stage}.json", "--ckpt", "c"]
            shown = riffle("show", *flags, "--sample", row["sample"])
            assert {key: shown[key] for key in row} == row
            token = row["input_ids"][2]
            found = riffle("locate", *flags, "--token", token, "--samples", END)["samples"]
            holders = [r["sample"] for r in run.rows if token in r["input_ids"] + r["labels"]]
            assert [hit["sample"] for hit in found] == holders


@pytest.mark.parametrize(
    ("ranks", "changed"),
    [
        (3, ["batch=2", "last_call=drop"]),
        (2, ["engine=direct", "batch=3"]),
        pytest.param(4, ["layout={cp: 2}"], marks=pytest.mark.slow),
        pytest.param(3, ["layout={pp: 3}"], marks=pytest.mark.slow),
    ],
)
def test_a_replay_on_other_ranks_loses_nothing_where_the_length_changes(ranks, changed):
    run = train(packing="documents")
    report = replay(2, *(word for pair in changed for word in ("--set", pair)), ranks=ranks)
    # The last call may go past the run's end, so the rest is replayed by itself.
    end = report["position"]
    rest = riffle("run", "stage-2.json", "--from", "c", "--samples", end, "--digest")
    assert report["digest"] == Run([*run.reports, rest], []).digest
    assert (report["samples"], report["tokens"]) == (end, TOKENS + 8 * (end - END))


@pytest.mark.skipif(not ON_DOUBLE.exists(), reason="built without CUDA")
def test_a_replay_to_the_gpu_takes_new_buffers():
    run = train(carry_over="mask")
    assert replay(0, "--set", "device=cuda", program=ON_DOUBLE)["digest"] == run.digest


def test_a_replay_counts_each_source_once_also_one_that_was_removed():
    add_shard(0)
    web, old = {"name": "web", "path": "web"}, {"name": "old", "path": "web", "range": [0, 0.5]}
    for sources, seq_len, end in ([web, old], 16, 30), ([web | {"eos": 7}], 8, 50):
        job = settings(sources, seq_len=seq_len)
        riffle("run", job, "--ckpt", "c", "--samples", end, "--dump", f"job{end}")
    tokens = Counter(row["source"] for row in dumped("job*") for _ in row["input_ids"])
    sources = riffle("run", job, "--replay", "c", "--samples", 50)["sources"]
    assert sorted((s["name"], s["tokens_given"]) for s in sources) == sorted(tokens.items())


@pytest.mark.parametrize(
    ("keys", "other_length"),
    [
        ({"packing": "rows"}, 8),
        ({"packing": "rows", "overlong": "truncate"}, 8),
        ({"packing": "best_fit", "overlong": "truncate"}, 8),
        ({"tail": "drop"}, 256),
    ],
)
@pytest.mark.parametrize("shuffle", ["global", "blocks"])
def test_a_source_need_not_fit_the_length_of_a_stage_without_it(keys, other_length, shuffle):
    """The 10 chats have 20 tokens each, and only the last 5 of each are labels."""
    add_shard(0)
    write_h5("chat.h5", np.arange(2000, 2200, dtype="u2"))
    write_h5("chat.h5", np.arange(0, 201, 20), "doc_offsets")
    write_h5("chat.h5", (np.arange(200) % 20 >= 15).astype("u1"), "loss_mask")
    web, chat = {"name": "web", "path": "web"}, {"name": "chat", "path": "chat.h5", **keys}
    for source, seq_len, end in (web, other_length, 3), (chat, 32, 8):
        job = settings(source, seq_len=seq_len, shuffle=shuffle)
        riffle("run", job, "--ckpt", "c", "--samples", end, "--dump", f"job{end}")
    riffle("run", job, "--replay", "c", "--samples", 8, "--dump", "again")
    assert dumped("again") == dumped("job?")


@pytest.mark.parametrize("shuffle", ["global", "blocks", "none"])
@pytest.mark.parametrize("given", [0, 3, 10, 13])
def test_growth_makes_up_for_a_length_that_the_old_files_do_not_fill(shuffle, given):
    """The old files give 10 samples an epoch, and the new ones 8."""
    Path("web").mkdir()
    write_h5("web/0.h5", np.arange(101, dtype="u2"))
    source = {"name": "web", "path": "web", "grows": True}
    job = {"tail": "drop", "shuffle": shuffle, "carry_over": "join", "epochs": 1 + (given > 10)}
    flags = ["--ckpt", "c", "--dump"]
    riffle("run", settings(source, seq_len=10, **job), *flags, "job0", "--samples", given)
    write_h5("web/1.h5", np.arange(101, 101 + 8 * 128, dtype="u2"))
    report = riffle("run", settings(source, seq_len=128, **job), *flags, "job1")
    assert (report["start_position"], report["sources"][0]["epochs_given"]) == (
        given,
        job["epochs"],
    )

    rows = dumped("job?")
    labels = [label for row in rows[10 * (given > 10) :] for label in row["labels"] if label >= 0]
    if given == 0:
        expected = range(1, 1 + 8 * 128)
    elif shuffle == "none" and given != 10:  # the rest of the old files is a tail
        expected = [*range(1, 31), *range(101, 101 + 8 * 128)]
    else:
        expected = range(1, 101 + 8 * 128)
    assert sorted(labels) == list(expected)
    riffle("run", "job.json", "--replay", "c", "--dump", "again")
    assert dumped("again") == rows


@pytest.mark.parametrize("kind", ["gap", "zeros", "grown", "arriving"])
def test_a_replay_opens_a_removed_source_that_never_had_grows(kind):
    """Under `grows`, a gap or zeros would end the source, but only it passes over an empty file."""
    for number in 0, 1, 2, 4 if kind == "gap" else 3:
        add_shard(number)
    if kind == "zeros":
        Path("padded").mkdir()
        for number, zeros in enumerate([0, 2**20]):
            np.pad(np.arange(1, 9000, dtype="u2"), (0, zeros)).tofile(f"padded/{number}.bin")
    old = {"path": "padded", "dtype": "uint16"} if kind == "zeros" else {"path": "web"}
    old |= {"range": [0.5, 1]} if kind == "grown" else {}
    write_h5("new.h5", np.arange(500, dtype="u2"))
    for source, end in (old | {"name": "old"}, 20), ({"name": "new", "path": "new.h5"}, 30):
        riffle("run", settings(source), "--ckpt", "c", "--samples", end, "--dump", f"job{end}")
    if kind == "grown":
        add_shard(4)
    if kind == "arriving":
        Path("web/4.h5").touch()
    riffle("run", "job.json", "--replay", "c", "--samples", 30, "--dump", "again")
    assert dumped("again") == dumped("job??")


def test_the_c_example_replays_every_length():
    run = train(carry_over="mask", epochs=1)
    done = launch("stage-1.json", "c/journal.jsonl", program=BUILD / "bin/example_replay")
    rows = [[int(word) for word in line.split()] for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stderr
    assert rows[:END] == [[row["sample"], *row["input_ids"]] for row in run.rows]


def test_a_replay_with_checkpoints_of_its_own_resumes_across_a_length():
    run = train(carry_over="join")
    for end in 25, END:
        flags = ["--ckpt", "own", "--save-every", 7, "--samples", end, "--dump", f"part{end}"]
        riffle("run", "stage-0.json", "--replay", "c", *flags)
    assert dumped("part*") == run.rows
    lengths = Counter(len(row["input_ids"]) for row in dumped(f"part{END}"))
    assert lengths == {40: 7, 8: 29}


def test_a_length_that_does_not_fit_the_replays_layout_is_named():
    train(carry_over="join")
    flags = ["--replay", "c", "--set", "seq_len=12", "--set", "layout={cp: 3}"]
    error = refusal("run", "stage-0.json", *flags, status=2, ranks=3)
    assert "from sample 0 on, where `seq_len` was 16" in error and "cp" in error
