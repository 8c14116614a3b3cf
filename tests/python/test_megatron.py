"""Megatron-Core's GPT and schedule on a DataIterator: on 2 processes, and then on 1."""

import itertools

import framework_jobs as jobs
import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("megatron")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return jobs.write_job(tmp_path_factory.mktemp("megatron"))


@pytest.fixture(scope="module")
def on_2(folder):
    tasks = "uninterrupted", "stopped", "packed"
    layouts = "tensor_parallel_ranks", "context_parallel_ranks", "virtual_pipeline"
    return jobs.launch("with_megatron.py", folder, 2, *tasks, *layouts)


@pytest.fixture(scope="module")
def on_1(folder, on_2):
    tasks = "resumed", "beside_megatrons_own", "refusals", "middle_stage"
    return jobs.launch("with_megatron.py", folder, 1, *tasks)


def test_the_model_sees_each_sample_once_through_a_resume_on_fewer_processes(folder, on_2, on_1):
    jobs.assert_trained_on_the_stream(folder, on_2["stopped"], [1, 2, 3])
    jobs.assert_trained_on_the_stream(folder, on_1["resumed"], [4, 5, 6])


def test_each_validation_sees_the_whole_holdout(on_2, on_1):
    jobs.assert_validated_on_the_holdout(on_2["uninterrupted"], [2, 4, 6])
    jobs.assert_validated_on_the_holdout(on_1["resumed"], [4, 6])


def test_the_losses_follow_the_uninterrupted_run(on_2, on_1):
    jobs.assert_same_losses(on_2["uninterrupted"][0], on_2["stopped"][0], on_1["resumed"][0])


def test_packed_sequences_give_the_losses_of_the_dense_mask(folder, on_2):
    jobs.assert_trained_on_the_stream(folder, on_2["packed"], range(1, 7))
    jobs.assert_same_losses(on_2["uninterrupted"][0], on_2["packed"][0])


def test_masks_and_positions_are_those_of_megatrons_data_set(on_1):
    ours, theirs = zip(*on_1["beside_megatrons_own"][0], strict=True)
    assert len(ours) == 12 and ours == theirs


def test_tensor_parallel_ranks_get_the_same_rows_and_no_negative_label(folder, on_2):
    first, second = on_2["tensor_parallel_ranks"]
    assert first == second and first["samples"] == [0, 1]
    labels = np.array(jobs.stream(folder, 2, "labels"))
    assert labels.min() == -100
    assert first["labels"] == np.where(labels < 0, 0, labels).tolist()
    assert first["loss_mask"] == (labels >= 0).tolist()


def test_context_parallel_ranks_get_what_megatron_would_cut_for_them(on_2):
    for rank in on_2["context_parallel_ranks"]:
        assert rank["ours"] == rank["theirs"]
        assert np.shape(rank["ours"]["tokens"]) == (2, jobs.SEQ_LEN // 2)


def test_packed_sequences_are_cut_by_document_as_their_parameters_say(folder, on_2):
    tokens = np.ravel(jobs.stream(folder, 2, pad_documents_to=4))
    for number, rank in enumerate(on_2["context_parallel_ranks"]):
        packing = rank["packed"]["packed_seq_params"]
        bounds = itertools.pairwise(packing["cu_seqlens_q_padded"])
        sequences = [tokens[start:end] for start, end in bounds]
        own = [np.split(each, 4)[chunk] for each in sequences for chunk in (number, 3 - number)]
        assert rank["packed"]["tokens"] == [np.concatenate(own).tolist()]
        assert all(np.sum(each == jobs.EOS) <= 1 for each in sequences)
        # A sequence of nothing but padding keeps its length.
        lengths = [np.count_nonzero(each) or len(each) for each in sequences]
        assert np.diff(packing["cu_seqlens_q"]).tolist() == lengths
        assert packing["max_seqlen_q"] == max(map(len, sequences))
        assert all(packing[key] == packing[key.replace("_kv", "_q")] for key in packing)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("packed rows", "set `cp_split: documents`, and `pad_documents_to` to a multiple of 4"),
        ("packed halves", "set `cp_split: documents`"),
        ("causal documents", "needs `cp_split: zigzag`"),
        ("mask", "takes no dense mask"),
        ("second cut", "remove get_batch_on_this_cp_rank"),
    ],
)
def test_a_cut_that_attention_would_misread_is_refused(on_2, case, message):
    for rank in on_2["context_parallel_ranks"]:
        assert message in rank[case]


def test_each_chunk_of_a_virtual_pipeline_gets_every_microbatch(on_2):
    for stage in on_2["virtual_pipeline"]:
        assert stage["samples"] == [2 * [[0, 1, 2]], 2 * [[3, 4, 5]]] and stage["position"] == 6
        assert "from steps()" in stage["next"]


def test_a_middle_stage_keeps_in_step_and_gets_the_documents_bounds(folder, on_1):
    report = on_1["middle_stage"][0]
    samples = len(jobs.stream(folder, None, split="validation"))
    assert [len(step) for step in report["causal"]] == [4] * -(-samples // 8)
    assert {value for step in report["causal"] for each in step for value in each.values()} == {
        None
    }
    assert report["packed"]["packed_seq_params"]["cu_seqlens_q"][-1] == 2 * jobs.SEQ_LEN


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("too early", "call parallel_state.initialize_model_parallel first"),
        ("aligned", "remove `labels: aligned`"),
        ("attention", "one of causal, mask, packed"),
        ("fields", "some of padding_mask, samples, sources"),
    ],
)
def test_refusals(on_1, case, message):
    assert message in on_1["refusals"][0][case]
