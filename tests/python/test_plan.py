"""riffle.plan, and the calls around saving that the command uses too."""

from pathlib import Path

import pytest
from tokens import open_loader

import riffle

pytestmark = pytest.mark.usefixtures("counting")

# The file has 1,000 samples.
JOB = {
    "seq_len": 8,
    "sources": [
        {"name": "all", "path": "counting.h5", "weight": 1},
        {"name": "half", "path": "counting.h5", "weight": 1, "range": [0, 0.5], "epochs": 1},
    ],
}


def test_a_plan_has_what_a_loader_then_gives():
    forecast = riffle.plan(JOB, tokens=8 * 6000, replicas=4, engine="direct")
    whole, half = forecast.sources
    assert (forecast.samples, forecast.ends_at_tokens, forecast.replicas) == (6000, None, 4)
    assert (whole.name, whole.epochs_given, whole.runs_out_at_tokens) == ("all", 5.5, None)
    assert (half.samples_given, half.is_estimate, forecast.engine) == (500, False, "direct")
    assert len(forecast.warnings) == 1 and "`all` would repeat" in forecast.warnings[0]
    with riffle.Loader(JOB, tensors="numpy") as loader:
        loader.seek(half.runs_out_at_tokens // 8 - 1)
        assert loader.sources[1].samples_given == 499
        next(loader)
        assert loader.sources[1].samples_given == 500


def test_a_plan_of_a_resume_has_the_costs_and_the_refusals():
    with open_loader() as loader:
        for step in 1, 2:
            loader.seek(250 * step)
            loader.save("ckpt", step)
    job = {"seq_len": 32, "epochs": 1, "sources": [{"path": "counting.h5"}]}
    refused = riffle.plan(job, ckpt="ckpt")
    (refusal,), (source,) = refused.resume.refusals, refused.sources
    assert "carry_over" in refusal and (refused.resume.step, refused.samples) == (2, 0)
    assert (source.join.longest_context, source.mask.longest_context) == (8, 32)
    assert source.mask.masked_share == pytest.approx(0.5, abs=0.001)

    forecast = riffle.plan(job, ckpt=Path("ckpt"), step=1, carry_over="mask")
    resume, (source,) = forecast.resume, forecast.sources
    assert (resume.samples, resume.tokens, resume.seq_len, resume.refusals) == (250, 2000, 8, [])
    assert "`seq_len` is another" in resume.notices[0]
    assert (source.epochs_at_start, source.tokens_left, forecast.tokens) == (0.25, 8000, 10000)
    assert riffle.plan(job).resume is None and riffle.plan(job).sources[0].join is None
    with pytest.raises(riffle.NoCheckpointError):
        riffle.plan(job, ckpt="nowhere")
    with pytest.raises(riffle.UsageError, match="`step` needs `ckpt`"):
        riffle.plan(job, step=1)


def test_a_plan_refuses_what_a_loader_would():
    with pytest.raises(riffle.SettingsError, match="seq_len"):
        riffle.plan(JOB, seq_len=None)
    with pytest.raises(riffle.UsageError, match="`tokens` is 0"):
        riffle.plan(JOB, tokens=0)


def test_a_claimed_folder_gets_the_journal_before_any_save():
    with open_loader() as loader:
        loader.claim_folder("ckpt", 0)
        loader.skip(3, 2)
    assert '"skip"' in Path("ckpt/journal.jsonl").read_text()


def test_a_rank_that_is_no_writer_saves_when_told_to():
    with open_loader(rank=1, world_size=2, writers=1) as loader:
        loader.save("ckpt", 1)
        loader.save("ckpt", 2, on_this_rank=True)
        loader.save("ckpt", 3)
    assert sorted(path.parent.name for path in Path("ckpt").glob("*/*")) == ["step-2", "step-3"]
    with open_loader() as loader:
        assert (loader.restore("ckpt", 2), loader.info.newest_step) == (2, 3)
