"""The package beside torch: its tensors, its DataLoader, torch.save and Accelerate."""

import h5py
import numpy as np
import pytest
import torch
from accelerate import PartialState
from accelerate.data_loader import prepare_data_loader
from tokens import open_loader, samples_of
from torch.distributed.checkpoint.stateful import Stateful
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.datapipes.iter import IterableWrapper
from torchdata.stateful_dataloader import StatefulDataLoader

import riffle

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("counting")]


def test_batches_are_tensors_that_are_never_written_over():
    tensors, arrays = (
        list(open_loader(batch=8, epochs=2, **kind)) for kind in ({}, {"tensors": "numpy"})
    )
    for name in "input_ids", "labels":
        joined = torch.cat([batch[name] for batch in tensors])
        assert joined.dtype == torch.int64
        assert np.array_equal(joined, np.concatenate([batch[name] for batch in arrays]))


def test_torchs_own_types_may_be_arguments():
    batch = next(open_loader(device=torch.device("cpu"), id_type=torch.int32))
    assert (batch["labels"].device.type, batch["labels"].dtype) == ("cpu", torch.int32)
    with pytest.raises(riffle.UsageError, match="`float32` is not one of"):
        open_loader(id_type=torch.float32)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_without_a_gpu_pinning_gives_a_notice_and_the_same_batches(caplog):
    torch.testing.assert_close(next(open_loader(pin_memory=True)), next(open_loader()))
    assert caplog.text.count("`pin_memory` has no effect") == 1


def test_torch_is_asked_to_pin_each_tensor_of_each_batch(monkeypatch):
    """tests/gpu checks that they are pinned."""
    asked, empty_like = [], torch.empty_like

    def noting(model, pin_memory=False):
        asked.append(pin_memory)
        return empty_like(model)

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty_like", noting)
    assert samples_of(open_loader(pin_memory=True), 2) == samples_of(open_loader(), 2)
    assert asked == [True] * 6 + [False] * 6


def test_a_tensor_may_be_written():
    with riffle.Writer("a.h5") as writer:
        writer.append(torch.tensor([3, 9], dtype=torch.int32), loss_mask=torch.tensor([0, 1]) > 0)
    with h5py.File("a.h5") as file:
        assert (file["tokens"][:].tolist(), file["loss_mask"][:].tolist()) == ([3, 9], [0, 1])


def test_a_state_survives_torch_save():
    first = open_loader(batch=2, rank=2, world_size=3)
    assert isinstance(first, IterableDataset) and isinstance(first, Stateful)
    samples_of(first, 5)
    torch.save(first.state_dict(), "state.pt")
    second = open_loader(batch=7)
    second.load_state_dict(torch.load("state.pt"))
    assert samples_of(second, 1) == list(range(30, 37))


def test_tensors_stay_on_the_cpu_whatever_the_default_device():
    with torch.device("meta"):
        batch = next(open_loader(shuffle="none"))
    assert batch["input_ids"].tolist() == [list(range(8))]


def test_a_batch_from_inference_mode_leaves_later_ones_fit_for_training():
    with torch.inference_mode():
        loader = open_loader()
    assert not next(loader)["input_ids"].is_inference()


def test_the_state_of_an_idle_stage_survives_torch_save():
    loader = open_loader(layout={"pp": 3}, rank=1, world_size=3)
    loader.seek(5)
    torch.save(loader.state_dict(), "state.pt")
    loader.seek(0)
    loader.load_state_dict(torch.load("state.pt", weights_only=True))
    assert loader.position == 5


def test_in_a_data_loader():
    assert samples_of(DataLoader(open_loader(batch=2), batch_size=None), 3) == list(range(6))
    first, second = (StatefulDataLoader(open_loader(), batch_size=None) for _ in range(2))
    samples_of(first, 3)
    second.load_state_dict(first.state_dict())
    assert samples_of(second, 2) == [3, 4]


class OpensItsOwn(IterableDataset):
    def __iter__(self):
        return open_loader()


@pytest.mark.parametrize("dataset", [open_loader, OpensItsOwn])
def test_worker_processes_are_refused(dataset):
    workers = DataLoader(dataset(), batch_size=None, num_workers=2, multiprocessing_context="fork")
    batches = iter(workers)
    with pytest.raises(riffle.UsageError, match="num_workers=0"):
        next(batches)
    batches._shutdown_workers()  # the garbage collector would take ten seconds over it


@pytest.mark.parametrize("way", [{}, {"dispatch_batches": True}, {"use_stateful_dataloader": True}])
@pytest.mark.parametrize("replicas, processes", [(1, 1), (1, 2), (2, 2)])
def test_a_data_loader_that_accelerate_prepared_is_refused(replicas, processes, way):
    PartialState(cpu=True)
    batches = DataLoader(open_loader(rank=0, world_size=replicas), batch_size=1)
    ranks = {"num_processes": processes, "process_index": 0}
    with pytest.raises(riffle.UsageError, match="register_for_checkpointing"):
        next(iter(prepare_data_loader(batches, put_on_device=True, **way, **ranks)))


def test_a_sharding_filter_is_refused():
    shards = IterableWrapper(open_loader(rank=0, world_size=2), deepcopy=False).sharding_filter()
    with pytest.raises(riffle.UsageError, match="already dealt to 2 replicas"):
        next(iter(shards))
