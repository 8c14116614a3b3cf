"""torchrun, device meshes, distributed checkpoints and the examples: on 4 ranks, then on 2."""

import json
import socket
import sys

import numpy as np
import pytest
import torch
from programs import BUILD, ROOT, run
from tokens import SCRIPTS, write_counting

import riffle

EXAMPLES = ROOT / "docs/examples/python"
TRAINERS = ["ddp.py", "fsdp2.py", "tensor_and_pipeline.py"]

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("torchrun")]


def torchrun(folder, ranks, steps, *functions):
    """For each task, what each rank printed."""
    tasks = {name: f"{name} text.h5 {name}.ckpt {steps}" for name in TRAINERS}
    tasks |= {name: name for name in functions}
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks]
    on_loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    on_loopback += ["--local-addr", "127.0.0.1"]
    script = [SCRIPTS / "on_ranks.py", *tasks.values()]
    run(*launcher, *on_loopback, *script, cwd=folder, env={"GLOO_SOCKET_IFNAME": "lo"})
    read = {name: str if name in TRAINERS else json.loads for name in tasks}
    return {
        name: [read[name]((folder / f"out.{n}.{rank}").read_text()) for rank in range(ranks)]
        for n, name in enumerate(tasks)
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    write_counting(folder / "counting.h5")
    (folder / "shards").mkdir()
    for number in range(10):
        write_counting(folder / f"shards/{number}.h5", 100, first=100 * number)
    (folder / "listed").mkdir()
    for name in "0.h5", "0_mask.h5":
        write_counting(folder / "listed" / name, 100)
    run(BUILD / "bin/riffle", "pack", folder / "text.h5", ROOT / "LICENSE")
    return folder


@pytest.fixture(scope="module")
def on_4(folder):
    checks = "by_the_launcher", "meshes", "save", "save_with_idle_stages", "sync"
    checks += "disagreements", "given_ranks", "only_nccl", "store_keys", "probes", "listings"
    checks += "a_rank_never_comes", "after_that", "own_states_with_idle_stages"
    checks += "news", "a_rank_is_late_to_sync"
    return torchrun(folder, 4, 12, *checks, "has_started_mpi")


@pytest.fixture(scope="module")
def on_2(folder, on_4):
    return torchrun(folder, 2, 25, "resume")


def all_of(ranks):
    return sorted(np.ravel(list(ranks)).tolist())


def test_ranks_share_the_stream_before_there_is_a_process_group(on_4):
    assert all_of(on_4["by_the_launcher"]) == list(range(8))


def test_mpi_is_never_started(on_4):
    assert on_4["has_started_mpi"] == [0] * 4


def test_a_mesh_decides_which_ranks_get_the_same_rows(on_4):
    def samples(names):
        return [rank[names][0] for rank in on_4["meshes"]]

    assert samples("tp dp") in ([0, 1, 0, 1], [1, 0, 1, 0])
    assert samples("dp model") in ([0, 0, 1, 1], [1, 1, 0, 0])
    assert sorted(samples("dp_replicate dp_shard")) == [0, 1, 2, 3]
    assert samples("pp cp") == [0] * 4
    columns = [[token % 8 for token in rank["pp cp"][1]] for rank in on_4["meshes"]]
    assert columns == [[0, 1, 6, 7], [2, 3, 4, 5]] * 2


def test_a_mesh_that_leaves_doubt_is_refused(on_4):
    assert "mesh_axes={'model': ...}" in on_4["meshes"][0]["unknown name"]
    assert "2 of the job's 4 ranks" in on_4["meshes"][0]["part"]


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("loader, total", [(0, 24), (1, 20)], ids=["bare", "StatefulDataLoader"])
def test_a_distributed_checkpoint_of_4_ranks_goes_on_with_2(on_4, on_2, kind, loader, total):
    before = all_of(rank[loader] for rank in on_4["save"])
    after = all_of(rank[kind][loader] for rank in on_2["resume"])
    assert before + after == list(range(total))


def test_a_stage_that_takes_no_batches_saves_no_stale_position(on_4):
    assert on_4["save_with_idle_stages"] == [[7] * 8] * 4


def test_ranks_agree_through_torch_on_stopping_and_on_the_control_file(on_4):
    for decisions, sources, refusal in on_4["sync"]:
        assert decisions == [[False, False], [True, False], [False, True], [False, False]]
        assert set(sources) == {1}
        assert "different samples, 20 and 24" in refusal


@pytest.mark.parametrize(
    "mistake, words",
    [
        ("seed", "rank 1: `seed` is 1235 here, but 1234 on rank 0"),
        ("seed, before the group", "rank 1: `seed` is 1 here, but 0 on rank 0"),
        ("files", "rank 3: `sources.default.path`"),
        ("weights", "different changes"),
        ("skips", "different changes"),
        ("steps", "must restore the same step"),
        ("folders", "other ranks restore another folder"),
        ("states", "different samples, 0 and 4"),
    ],
)
def test_ranks_that_disagree_all_get_an_error(on_4, mistake, words):
    for rank in on_4["disagreements"]:
        assert words in rank[mistake]


def test_a_rank_with_bad_settings_tells_the_others(on_4):
    messages = [rank["bad settings"] for rank in on_4["disagreements"]]
    assert "batch" in messages.pop(1)
    assert all("rank 1: it has no settings" in message for message in messages)


def test_a_loader_that_is_given_its_rank_meets_others_only_in_sync(on_4):
    assert on_4["given_ranks"] == [True] * 4


def test_each_file_is_probed_once_for_the_job(on_4):
    assert sorted(sum(on_4["probes"], [])) == [f"{number}.h5" for number in range(10)]


def test_one_rank_lists_the_files(on_4):
    assert on_4["listings"] == [1, 0, 0, 0]


def test_only_sync_needs_the_groups_backend_and_uses_its_device(on_4):
    assert on_4["only_nccl"] == [[True, "cuda"]] * 4


def test_the_store_does_not_grow(on_4):
    first, second = on_4["store_keys"][0]
    assert first == second


def test_a_rank_that_never_comes_is_named(on_4):
    for message in on_4["a_rank_never_comes"][:1] + on_4["a_rank_never_comes"][2:]:
        assert f"rank 1 on {socket.gethostname()} did not come to open" in message
        assert "rank= and world_size=" in message


def test_so_is_one_that_does_not_come_to_sync(on_4):
    for rank in 0, 1, 3:
        absent, _ = on_4["a_rank_is_late_to_sync"][rank].split(" did not come to sync")
        assert f"rank 2 on {socket.gethostname()}" in absent and f"rank {rank} on" not in absent


def test_the_news_has_the_readers_of_all_ranks(on_4):
    report = on_4["news"][0]
    assert (report["position"], report["job"]["ranks"], report["readers"]["count"]) == (16, 4, 4)
    assert report["readers"]["slowest"][0]["host"] == socket.gethostname()


def test_what_a_failed_opening_left_in_the_store_does_no_harm(on_4):
    assert all_of(on_4["after_that"]) == [0, 1, 2, 3]


def test_a_stage_that_takes_no_batches_may_load_its_own_state(on_4):
    assert on_4["own_states_with_idle_stages"] == [7, 0, 0, 7]


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def plain_losses(text, steps):
    """One process, with no parallelism and no checkpoint."""
    from model import SEQ_LEN, Transformer

    model, losses = Transformer(), []
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    loader = riffle.Loader(seq_len=SEQ_LEN, batch=16, sources=[{"path": text}])
    for _ in range(steps):
        batch = next(loader)
        loss = torch.nn.functional.cross_entropy(model(batch["input_ids"]).mT, batch["labels"])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def losses_in(text):
    return [float(line.split()[-1]) for line in text.splitlines()]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_resumed_on_2_ranks_it_follows_the_uninterrupted_loss(
    folder, on_4, on_2, examples, trainer
):
    expected = plain_losses(folder / "text.h5", 25)
    assert expected[-1] < 0.6 * expected[0]
    assert losses_in(on_4[trainer][-1] + on_2[trainer][-1]) == pytest.approx(expected, abs=1e-4)


def test_a_hugging_face_model_shifts_the_labels_once(folder, examples, capsys):
    import hugging_face

    model = hugging_face.small_model().eval()
    batch = next(hugging_face.open_loader(folder / "text.h5"))
    ids = batch["input_ids"]
    assert all(bytes(row.tolist()) in (ROOT / "LICENSE").read_bytes() for row in ids)
    with torch.no_grad():
        chances = model(ids).logits.log_softmax(-1)
        direct = -chances[:, :-1].gather(-1, ids[:, 1:, None]).mean()
        assert model(**batch).loss.item() == pytest.approx(direct.item(), abs=1e-5)

    hugging_face.train(folder / "text.h5", 25)
    losses = losses_in(capsys.readouterr().out)
    assert losses[-1] < 0.65 * losses[0]
