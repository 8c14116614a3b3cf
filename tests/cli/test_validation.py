"""`holdout`, `split` and `evaluation`, on tokens that count their own offsets."""

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, dumped, launch, refusal, riffle, settings, write_h5

# Documents of 3 to 14 tokens. The holdout of 200 tokens ends inside the one from 194 to 204.
BOUNDS = np.cumsum([0] + [3 + 5 * i % 12 for i in range(100)]).tolist()
HOLDOUT, ACROSS, TOKENS = 200, range(194, 204), BOUNDS[-1]
PACKINGS = ["concat", "documents", "best_fit", "rows"]
VALIDATION = ("--set", "split=validation")
PAD = 99999
ON_DOUBLE = BUILD / "bin/riffle_on_double"


def write(path, first=0):
    Path(path).parent.mkdir(exist_ok=True)
    write_h5(path, np.arange(first, first + TOKENS, dtype="<u4"))
    write_h5(path, np.array(BOUNDS, dtype="<u8"), name="doc_offsets")
    return path


def job_of(*sources, **job):
    return settings(list(sources), **{"epochs": 1, "pad_id": PAD, **job})


def web(**keys):
    return {"name": "web", "path": "web.h5", "holdout": HOLDOUT, **keys}


@pytest.fixture(autouse=True)
def files():
    assert ACROSS.start in BOUNDS and BOUNDS[BOUNDS.index(ACROSS.start) + 1] == ACROSS.stop
    write("web.h5")


def given(job, *flags, **options):
    """Every token that a run gives, as input or label; and its labels, sorted."""
    for old in Path().glob("rows.*.jsonl"):
        old.unlink()
    riffle("run", job, *flags, "--dump", "rows", **options)
    rows = dumped("rows")
    labels = sorted(token for row in rows for token in row["labels"] if token != -100)
    return {token for row in rows for token in row["input_ids"]} - {PAD} | set(labels), labels


def expected(packing, first, end):
    starts = {first} if packing == "concat" else set(BOUNDS)
    return set(range(first, end)), [token for token in range(first, end) if token not in starts]


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("holdout", [HOLDOUT, ACROSS.stop])
def test_the_two_splits_share_no_token_and_leave_out_only_the_document_across(packing, holdout):
    job = job_of(web(holdout=holdout), packing=packing)
    is_cut = packing != "concat" and holdout == HOLDOUT
    end, first = (ACROSS.start, ACROSS.stop) if is_cut else (holdout, holdout)
    assert given(job) == expected(packing, first, TOKENS)
    assert given(job, *VALIDATION) == expected(packing, 0, end)


def test_a_range_is_of_the_whole_source_and_does_not_move_the_holdout():
    for low, high in ((0.1, 0.5), (0.5, 0.75)):
        job = job_of(web(range=[low, high]))
        assert given(job) == expected("concat", max(HOLDOUT, int(low * TOKENS)), int(high * TOKENS))
        assert given(job, *VALIDATION) == expected("concat", 0, HOLDOUT)


def test_the_holdout_stays_as_the_source_grows():
    write("web/0.h5")
    job = job_of(web(path="web", grows=True), packing="best_fit")
    before = riffle("run", job, *VALIDATION, "--digest")["digest"]
    write("web/1.h5", first=TOKENS)
    assert riffle("run", job, *VALIDATION, "--digest")["digest"] == before
    assert given(job)[0] == set(range(ACROSS.stop, 2 * TOKENS))


@pytest.mark.parametrize("packing", PACKINGS)
def test_no_held_out_token_reaches_a_run_that_grows_and_changes_its_length(packing):
    write("web/0.h5")
    keys = {"packing": packing, "epochs": 2, "carry_over": "mask"}
    source = web(path="web", grows=True)
    riffle("run", job_of(source, **keys), "--ckpt", "ckpt", "--samples", 9)
    write("web/1.h5", first=TOKENS)
    other = job_of(source | {"holdout": 100}, **keys)
    assert "`holdout` is 100" in refusal("run", other, "--ckpt", "ckpt", status=2)
    tokens, _ = given(job_of(source, seq_len=32, **keys), "--ckpt", "ckpt")
    assert tokens == set(range(HOLDOUT if packing == "concat" else ACROSS.stop, 2 * TOKENS))


def training_run():
    """Settings in which everything that can would make a loader skip or repeat labels."""
    Path("mix.yaml").write_text("weights: {web: 1}\n")
    return job_of(
        web(weight=5, repeat=2.5, restart=2, packing="documents", mask_across_documents=True),
        {"name": "code", "path": write("code.h5", 1000), "weight": 0, "holdout": 50, "epochs": 3},
        {"name": "wiki", "path": write("wiki.h5", 2000), "weight": 1, "repeat": 0.5},
        schedule=[{"at_tokens": 32, "weights": {"wiki": 1}}],
        epochs="endless",
        batch=5,
        tail="drop",
        last_call="drop",
        on_exhausted="error",
        journal="log.jsonl",
        control="mix.yaml",
    )


@pytest.mark.parametrize(
    ("ranks", "engine"), [(None, "direct"), (3, "collective"), (2, "direct")], ids=str
)
def test_an_evaluation_gives_every_label_once_whatever_the_training_does(ranks, engine):
    job, flags = training_run(), ("--set", f"engine={engine}", "--sync-every", 1)
    held_out = expected("documents", 0, ACROSS.start)[1] + list(range(1001, 1050))
    assert given(job, *flags, *VALIDATION, ranks=ranks)[1] == held_out
    rest = expected("documents", ACROSS.stop, TOKENS)[1]
    rest += [*range(1051, 1000 + TOKENS), *range(2001, 2000 + TOKENS)]
    assert given(job, *flags, "--set", "evaluation=true", ranks=ranks)[1] == rest


def test_an_evaluation_keeps_what_the_source_leaves_out():
    Path("list.jsonl").write_text('{"tokens": [5, 8]}\n')
    job = job_of(web(min_length=4, exclude="list.jsonl"), packing="best_fit")
    kept = [range(a + 1, b) for a, b in itertools.pairwise(BOUNDS) if b - a >= 4 and b <= HOLDOUT]
    # The token after an excluded one has nothing before it to be the label of.
    assert given(job, *VALIDATION)[1] == [t for run in kept for t in run if t not in range(5, 9)]
    message = refusal("run", job_of(web(min_length=99), packing="best_fit"), *VALIDATION, status=2)
    assert "source `web`" in message and "`min_length`" in message


@pytest.mark.skipif(not ON_DOUBLE.exists(), reason="built without CUDA")
def test_validation_on_the_gpu():
    flags = (*VALIDATION, "--set", "device=cuda")
    assert given(job_of(web()), *flags, program=ON_DOUBLE) == expected("concat", 0, HOLDOUT)


def test_an_evaluation_needs_no_weight_above_0():
    job = job_of(web(weight=0, holdout=0), evaluation=True)
    assert given(job) == expected("concat", 0, TOKENS)


def test_an_evaluation_leaves_the_files_of_the_training_alone():
    job = training_run()
    riffle("run", job, "--samples", 10, "--ckpt", "ckpt")
    Path("progress").touch()

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    for replay in ("false", "true"):
        flags = (*VALIDATION, "--set", f"replay={replay}")
        done = launch("run", job, *flags, env={"RIFFLE_PROGRESS_FILE": "progress"})
        assert (done.returncode, done.stderr) == (0, "")
    for flag, folder in itertools.product(("--ckpt", "--from"), ("ckpt", "new")):
        assert "uses no checkpoint folder" in refusal(
            "run", job, *VALIDATION, flag, folder, status=2
        )
    assert contents() == before and not Path("new").exists()


def test_plan_show_and_locate_know_the_split():
    job = job_of(web(), {"name": "wiki", "path": write("wiki.h5", 2000)}, shuffle="none")
    plan = riffle("plan", job, *VALIDATION)
    assert [(s["name"], s["tokens"], s["samples_given"]) for s in plan["sources"]] == [
        ("web", HOLDOUT, 13)
    ]
    assert riffle("plan", job)["sources"][0]["tokens"] == TOKENS - HOLDOUT
    assert riffle("show", job, *VALIDATION, "--sample", 2)["input_ids"] == list(range(32, 48))

    def located(*flags):
        report = riffle("locate", job, "--source", "web", *flags)
        return len(report["samples"]), report["held_out"]

    assert located("--token", HOLDOUT - 1) == (0, True)
    assert located("--token", HOLDOUT) == (1, False)
    assert located("--token", HOLDOUT - 1, *VALIDATION) == (1, True)
    assert located("--token", HOLDOUT, *VALIDATION) == (0, False)
    assert located("--token", HOLDOUT, "--set", "packing=rows") == (0, True)
    assert located("--token", ACROSS.stop, "--set", "packing=rows") == (1, False)
    assert located("--document", 0) == (0, True)
    assert "It is held out" in launch("locate", job, "--source", "web", "--token", 5).stdout
    words = ("locate", job, *VALIDATION, "--source", "wiki", "--token", 5)
    assert "leaves out sources with no `holdout`" in refusal(*words, status=2)
    assert f"has {TOKENS} tokens" in refusal(
        "locate", job, "--source", "web", "--token", 9999, status=2
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"holdout": TOKENS}, f"takes all of its {TOKENS}"),
        ({"holdout": "1G", "packing": "rows"}, f"takes all of its {TOKENS}"),
        ({"holdout": 1}, "gives no sample"),
        ({"holdout": 2, "packing": "best_fit"}, "no whole document or row with a label; raise"),
    ],
)
def test_an_impossible_holdout_is_refused_in_both_splits(keys, words):
    for flags in ((), VALIDATION):
        message = refusal("run", job_of(web(**keys)), *flags, status=2)
        assert "source `web`: its `holdout`" in message and words in message


@pytest.mark.parametrize(
    "keys",
    [
        {"holdout": TOKENS - 1},
        {"holdout": TOKENS - 2, "packing": "documents"},
        {"holdout": TOKENS - 16, "tail": "drop"},
        {"range": [0, 0.2]},
    ],
)
def test_a_holdout_that_leaves_nothing_for_training_is_refused(keys):
    message = refusal("run", job_of(web(**keys)), status=2)
    assert "source `web`" in message and "`holdout`" in message


def test_validation_needs_a_holdout():
    job = job_of(web(holdout=0))
    assert "no source has a `holdout`" in refusal("run", job, *VALIDATION, status=2)


def test_a_second_source_must_not_give_what_the_first_holds_out():
    os.link("web.h5", "link.h5")
    long = {"name": "long", "path": [write("a.h5", 1000), "link.h5"], "packing": "best_fit"}
    message = refusal("run", job_of(web(), long), status=2)
    assert "source `long`" in message and f"{HOLDOUT} tokens of this file that `web`" in message
    job = job_of(web(), long | {"path": "link.h5", "holdout": HOLDOUT})
    assert min(given(job)[0]) == HOLDOUT


def test_a_resume_refuses_another_holdout_and_a_replay_keeps_the_old_one():
    run = ("--ckpt", "ckpt", "--samples")
    riffle("run", job_of(web()), *run, 10, "--dump", "first")
    for holdout, text in ((100, "100"), (0, "unset")):
        message = refusal("run", job_of(web(holdout=holdout)), *run, 20, status=2)
        assert f"`holdout` is {text}, but was {HOLDOUT} at the save" in message
        assert "training would get tokens that were held out" in message
    message = refusal("run", job_of(web(holdout=300)), *run, 20, status=2)
    assert "validation would get tokens that may have been trained on" in message
    job = job_of(web(holdout=100, restart=1))
    riffle("run", job, *run, 20, "--dump", "second")
    riffle("run", job, "--replay", "ckpt", "--samples", 20, "--dump", "replay")
    assert dumped("replay") == dumped("first", "second")


def later_stage(*sources):
    """Settings that follow a stage with the holdout, and then one without that source."""
    other = {"name": "other", "path": write("other.h5", first=5000)}
    riffle("run", job_of(web(), other), "--ckpt", "ckpt", "--samples", 10)
    riffle("run", job_of(other), "--ckpt", "ckpt", "--samples", 12)
    return job_of(other, *sources)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    "source",
    [
        {"name": "long", "path": "web.h5", "packing": "best_fit"},
        {"name": "larger", "path": ["copy.h5", "more.h5"]},
        {"name": "web", "path": "web.h5", "restart": 1},
    ],
    ids=lambda source: source["name"],
)
def test_a_later_stage_may_not_train_on_the_holdout(source, ranks):
    write("copy.h5"), write("more.h5", first=TOKENS)
    job = later_stage(source)
    before = {path: path.read_bytes() for path in Path("ckpt").rglob("*.json*")}
    words = f"`{source['name']}` would train on {HOLDOUT} tokens that `web` held out"
    assert words in refusal("run", job, "--ckpt", "ckpt", ranks=ranks, status=2)
    assert before == {path: path.read_bytes() for path in Path("ckpt").rglob("*.json*")}


@pytest.mark.parametrize(
    "source, leaked",
    [
        (web(name="long", holdout=0, packing="best_fit"), HOLDOUT),
        (web(holdout=150, restart=1), 50),
        (web(name="long", packing="best_fit"), 0),
        (web(restart=1), 0),
        ({"name": "late", "path": "web.h5", "range": [0.5, 1]}, 0),
        ({"name": "same size", "path": "more.h5"}, 0),
    ],
    ids=range(6),
)
def test_a_later_stage_may_state_another_holdout_or_have_other_tokens(source, leaked):
    write("more.h5", first=TOKENS)
    resume = riffle("plan", later_stage(source), "--ckpt", "ckpt")["resume"]
    found = [notice for notice in resume["notices"] if "held out" in notice]
    assert not resume["refusals"] and len(found) == bool(leaked)
    assert all(f"trains on {leaked} tokens" in notice for notice in found)


def test_a_run_without_a_holdout_stores_no_word_of_one():
    riffle("run", job_of(web(holdout=0)), "--ckpt", "ckpt", "--samples", 1)
    line = json.dumps(json.loads(Path("ckpt/journal.jsonl").read_text().splitlines()[0]))
    assert not any(f'"{key}"' in line for key in ("holdout", "split", "evaluation"))
