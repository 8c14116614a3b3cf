"""torchtitan's trainer, validator and checkpoints on our DataLoader: on 2 processes, then on 1."""

import framework_jobs as jobs
import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("torchtitan")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return jobs.write_job(tmp_path_factory.mktemp("torchtitan"))


@pytest.fixture(scope="module")
def on_2(folder):
    tasks = "uninterrupted", "stopped", "tensor_parallel", "pipelined"
    return jobs.launch("with_torchtitan.py", folder, 2, *tasks)


@pytest.fixture(scope="module")
def on_1(folder, on_2):
    tasks = "resumed", "torchtitans_own_loader", "one_epoch", "refusals", "dry_run"
    return jobs.launch("with_torchtitan.py", folder, 1, *tasks)


def test_it_resumes_at_another_data_parallel_size_which_its_own_loader_refuses(folder, on_2, on_1):
    jobs.assert_trained_on_the_stream(folder, on_2["stopped"], [1, 2, 3])
    jobs.assert_trained_on_the_stream(folder, on_1["resumed"], [4, 5, 6])
    assert "cannot resume after changing" in on_1["torchtitans_own_loader"][0]


def test_each_validation_sees_the_whole_holdout(on_2, on_1):
    jobs.assert_validated_on_the_holdout(on_2["uninterrupted"], [1, 2, 4, 6])
    jobs.assert_validated_on_the_holdout(on_1["resumed"], [4, 6])


def test_the_losses_follow_the_uninterrupted_run(on_2, on_1):
    jobs.assert_same_losses(on_2["uninterrupted"][0], on_2["stopped"][0], on_1["resumed"][0])


def test_a_pipeline_validates_on_a_last_group_of_microbatches_that_is_not_full(folder, on_2):
    assert len(jobs.stream(folder, None, split="validation")) % 4 != 0
    # A schedule first runs one microbatch only to learn the shapes.
    kinds = "training_rows", "validation_rows"
    first_stage = {kind: {1: on_2["pipelined"][0][kind]["1"][1:]} for kind in kinds}
    jobs.assert_trained_on_the_stream(folder, [first_stage], [1])
    jobs.assert_validated_on_the_holdout([first_stage], [1])


def test_the_ranks_of_a_replica_get_the_same_rows_and_numbers_of_their_own(folder, on_2):
    for number, rank in enumerate(on_2["tensor_parallel"]):
        jobs.assert_trained_on_the_stream(folder, [rank], [1])
        jobs.assert_validated_on_the_holdout([rank], [1])
        assert rank["tp_rank"] == number


def test_a_dry_run_waits_for_no_other_rank(on_1):
    assert on_1["dry_run"] == [[3, 8]]


def test_an_epoch_has_each_label_once_and_counts_them(on_1):
    microbatches = on_1["one_epoch"][0]
    pairs = []
    for microbatch in microbatches:
        inputs, labels = np.array(microbatch["input"]), np.array(microbatch["labels"])
        pairs += zip(inputs[labels >= 0], labels[labels >= 0], strict=True)
        assert microbatch["padding_mask"] == (inputs == 0).tolist()
        begins = (np.arange(len(inputs)) % jobs.SEQ_LEN == 0) | (np.roll(inputs, 1) == jobs.EOS)
        assert np.equal(microbatch["positions"], 0).tolist() == begins.tolist()
        after_next = (labels > jobs.EOS).sum()  # what the one MTP layer predicts
        assert microbatch["loss_token_counts"] == [(labels >= 0).sum(), after_next]
    trained = jobs.DOCUMENTS[len(jobs.HELD_OUT) :]
    assert sorted(pairs) == sorted(p for each in trained for p in zip(each, each[1:], strict=False))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("seq_len", "`seq_len` is 16, but torchtitan's `max_context_length` is 32"),
        ("tokens", "a multiple of 16"),
        ("aligned", "remove `labels: aligned`"),
        ("documents", "but `max_num_documents` is 2"),
        ("padding", "runs of padding"),
        ("validator", "UsageError: riffle.integrations.torchtitan: the validator's loader"),
    ],
)
def test_refusals(on_1, case, message):
    assert message in on_1["refusals"][0][case]
