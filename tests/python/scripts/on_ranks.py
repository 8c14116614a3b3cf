"""All that the tests need of one torchrun, since starting one takes many seconds.

Each argument is a command line of an example, or a function of this file. What a rank prints for
argument N goes to out.N.RANK.
"""

import contextlib
import ctypes
import json
import os
import runpy
import sys
import time
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import riffle

EXAMPLES = Path(__file__).resolve().parents[3] / "docs/examples/python"
JOB = {"seq_len": 8, "sources": [{"path": "counting.h5"}]}


def open_loader(**more):
    return riffle.Loader(JOB, fields=["input_ids", "samples"], **more)


def refusal(action):
    try:
        action()
    except riffle.Error as error:
        return str(error)


def take(batches, count):
    return [next(batches)["samples"].tolist() for _ in range(count)]


def by_the_launcher():
    return take(before_the_group, 2)


def meshes():
    found = {}
    for names in ("tp", "dp"), ("dp_replicate", "dp_shard"), ("pp", "cp"), ("dp", "model"):
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=names)
        loader = open_loader(mesh=mesh, mesh_axes={"model": "tp"} if "model" in names else None)
        batch = next(loader)
        found[" ".join(names)] = batch["samples"].item(), batch["input_ids"][0].tolist()
    found["unknown name"] = refusal(lambda: open_loader(mesh=mesh))
    found["part"] = refusal(lambda: open_loader(mesh=mesh["model"]))
    return found


def save():
    bare, inner = open_loader(), open_loader()
    wrapped = StatefulDataLoader(inner, batch_size=None)
    taken = take(iter(DataLoader(bare, batch_size=None)), 3), take(iter(wrapped), 2)
    dcp.save({"bare": bare, "wrapped": wrapped}, checkpoint_id="sync")
    saving = dcp.async_save({"bare": bare, "wrapped": wrapped}, checkpoint_id="async")
    take(bare, 5)  # must not reach the checkpoint
    saving.result()
    return taken


def save_with_idle_stages():
    """Saves several loaders, since torch spreads the entries that all ranks have over the ranks."""
    loaders = {str(n): open_loader(layout={"pp": 4}) for n in range(4)}
    for loader in loaders.values():
        take(loader, 7 if loader.info.loads else 0)
    dcp.save(loaders, checkpoint_id="stages")
    dcp.async_save(loaders, checkpoint_id="stages-async").result()
    positions = []
    for folder in "stages", "stages-async":
        fresh = {name: open_loader(layout={"pp": 4}) for name in loaders}
        dcp.load(fresh, checkpoint_id=folder)
        positions += [loader.position for loader in fresh.values()]
    return positions


def sync():
    sources = [{"name": name, "path": "counting.h5", "weight": 1} for name in "ab"]
    loader = riffle.Loader(
        JOB, sources=sources, control="control.yaml", fields=["input_ids", "sources"]
    )
    decisions = [loader.sync(), loader.sync(stop=dist.get_rank() == 2)]
    if dist.get_rank() == 0:
        Path("control.yaml").write_text("weights: {b: 1}")
    decisions += [loader.sync(), loader.sync()]
    taken = [next(loader)["sources"].item() for _ in range(5 + (dist.get_rank() == 1))]
    return [[it.stop, it.weights_changed] for it in decisions], taken, refusal(loader.sync)


def disagreements():
    rank = dist.get_rank()
    two = [{"name": name, "path": "counting.h5", "weight": 1} for name in "ab"]

    def after(change, loader):
        if rank == 2:
            change(loader)
        return refusal(loader.sync)

    saved = open_loader()
    states = [saved.state_dict()]
    next(saved)
    states.append(saved.state_dict())
    saved.save("disagreeing", 1)
    saved.save_wait()
    files = [{"path": "text.h5" if rank == 3 else "counting.h5"}]
    return {
        "seed": refusal(lambda: open_loader(seed=1234 + rank)),
        "seed, before the group": refusal(lambda: iter(seeded_before_the_group)),
        "files": refusal(lambda: open_loader(sources=files)),
        "bad settings": refusal(lambda: open_loader(batch=-1 if rank == 1 else 1)),
        "weights": after(lambda it: it.set_weights({"a": 1}), open_loader(sources=two)),
        "skips": after(lambda it: it.skip(100, 5), open_loader()),
        "steps": refusal(lambda: saved.restore("disagreeing", None if rank else 1)),
        "folders": refusal(lambda: saved.restore(f"replica-{rank}")),
        "states": refusal(lambda: saved.load_state_dict(states[rank == 1])),
    }


def given_ranks():
    if dist.get_rank() == 0:
        alone = open_loader(rank=0, world_size=1)
        alone.load_state_dict(alone.state_dict())
        next(alone)
    own = open_loader(rank=0, world_size=1, seed=dist.get_rank())
    return own.sync(stop=dist.get_rank() == 3).stop


def probes():
    probed = []

    def recognises(path, head):
        probed.append(Path(path).name)
        return False

    riffle.register_reader("counts probes", recognises, lambda path: None)
    open_loader(sources=[{"path": "shards"}])
    return probed


def listings():
    """Listing a folder of HDF5 files looks into those that are named like masks, and nothing else
    does. A registered reader sees each such look."""
    looked_at = []

    def recognises(path, head):
        looked_at.append(Path(path).name)
        return False

    riffle.register_reader("counts listings", recognises, lambda path: None)
    open_loader(sources=[{"path": "listed/*[0-9].h5"}])
    return looked_at.count("0_mask.h5")


def only_nccl():
    """With no GPU, a group whose backend refuses all tensors stands in for one with only NCCL."""
    devices = set()

    def move(tensor, device):
        devices.add(device)
        return tensor.clone()

    with mock.patch.object(dist, "get_backend_config", lambda: "cuda:nccl"):
        with mock.patch.object(dist, "all_reduce", side_effect=AssertionError):
            loader = open_loader()
            loader.load_state_dict(loader.state_dict())
        with mock.patch.object(torch.Tensor, "to", move):
            stop = loader.sync(stop=dist.get_rank() == 1).stop
    return stop, *devices


def store_keys():
    """Opening leaves nothing behind in the store."""
    store, counts = dist.distributed_c10d._get_default_store(), []
    for _ in range(2):
        open_loader()
        dist.barrier()
        counts.append(store.num_keys())
        dist.barrier()
    return counts


def a_rank_never_comes():
    """That rank waits in a barrier instead."""
    return None if dist.get_rank() == 1 else refusal(lambda: open_loader(timeout=3))


def a_rank_is_late_to_sync():
    """It comes once the others have given up, and so ends the all-reduce that they left behind."""
    loader, store = open_loader(), dist.distributed_c10d._get_default_store()
    for _ in range(2):  # the third sync is a single exchange
        loader.sync()
    if dist.get_rank() == 2:
        store.wait([f"gave up/{rank}" for rank in (0, 1, 3)])
        return loader.sync().stop
    join = riffle._collectives.ByBackend.join
    with mock.patch.object(riffle._collectives.ByBackend, "join", lambda *it: join(*it[:-1], 2)):
        message = refusal(loader.sync)
    store.set(f"gave up/{dist.get_rank()}", "1")
    return message


def news():
    with open_loader(writers=1) as loader:
        for step in range(1, 5):
            next(loader)
            loader.sync()
            loader.save("news", step)
    return riffle.status("news") if dist.get_rank() == 0 else None


def after_that():
    """The store now holds half an opening, as after a restart by torchrun. Rank 0 comes last."""
    time.sleep(0.3 if dist.get_rank() == 0 else 0)
    return take(open_loader(timeout=120), 1)


def own_states_with_idle_stages():
    saved, fresh = open_loader(layout={"pp": 4}), open_loader(layout={"pp": 4})
    take(saved, 7 if saved.info.loads else 0)
    fresh.load_state_dict(saved.state_dict())
    return fresh.position


def resume():
    taken = {}
    for folder in "sync", "async":
        bare = open_loader(batch=3)
        wrapped = StatefulDataLoader(open_loader(batch=3), batch_size=None)
        dcp.load({"bare": bare, "wrapped": wrapped}, checkpoint_id=folder)
        taken[folder] = take(bare, 2), take(iter(wrapped), 2)
    return taken


def has_started_mpi():
    flag = ctypes.c_int(-1)
    riffle._library.lib.MPI_Initialized(ctypes.byref(flag))
    return flag.value


before_the_group = open_loader()
seeded_before_the_group = open_loader(seed=os.environ["RANK"])
dist.init_process_group("gloo")
sys.path.insert(0, str(EXAMPLES))
for number, task in enumerate(sys.argv[1:]):
    with open(f"out.{number}.{dist.get_rank()}", "w") as out, contextlib.redirect_stdout(out):
        if task in globals():
            print(json.dumps(globals()[task]()))
        else:
            sys.argv = task.split()
            runpy.run_path(str(EXAMPLES / sys.argv[0]), run_name="__main__")
    dist.barrier()
dist.destroy_process_group()
