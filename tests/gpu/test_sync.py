"""Python's `sync` on a process group whose only backend is NCCL."""

import json
import sys
from pathlib import Path

import pytest
from driver import launch
from ranks import with_nccl

PROGRAM = """
import json, os, sys, torch, torch.distributed as dist, riffle
rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
torch.cuda.set_device(rank % torch.cuda.device_count())
dist.init_process_group("nccl", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
loader = riffle.Loader(sys.argv[1], device=sys.argv[2], control="control.yaml", fields=["sources"])
gradients = torch.zeros(2**20, device="cuda")

def sync_after_a_step(stop=False):
    torch.cuda._sleep(20_000_000 * (1 + rank))
    dist.all_reduce(gradients, async_op=True)
    decision = loader.sync(stop=stop)
    return [decision.stop, decision.weights_changed]

decisions = [sync_after_a_step(), sync_after_a_step(stop=rank == 1)]
if rank == 0:
    with open("control.yaml", "w") as file:
        file.write("weights: {chat: 1}")
with torch.cuda.stream(torch.cuda.Stream()):
    decisions += [sync_after_a_step(), sync_after_a_step()]
sources = {source for _ in range(5 + rank) for source in next(loader)["sources"].tolist()}
try:
    refusal = repr(loader.sync())
except riffle.Error as error:
    refusal = str(error)
with open(f"rank-{rank}.json", "w") as file:
    json.dump([decisions, sorted(sources), refusal], file)
dist.destroy_process_group()
"""


@pytest.mark.gpus(1)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("job", ["documents"], indirect=True)
def test_ranks_agree_on_a_stop_and_on_new_weights_and_notice_a_rank_ahead(job, device):
    words, options = with_nccl(sys.executable, "-c", PROGRAM, job, device, ranks=2)
    done = launch(*words, **options)
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        decisions, sources, refusal = json.loads(Path(f"rank-{rank}.json").read_text())
        assert decisions == [[False, False], [True, False], [False, True], [False, False]]
        assert sources == [1]
        assert "different samples, 25 and 30" in refusal
