"""For torchrun: resumes from the folder `ckpt` if it can, streams 5 batches, changes weights on the
way, and saves. It writes what this rank saw to seen.RANK.json."""

import json
from pathlib import Path

import torch.distributed as dist

import riffle

dist.init_process_group("gloo")
rank = dist.get_rank()
seen = {"rows": []}

try:
    riffle.Loader("job.yaml", seed=rank)
except riffle.Error as error:
    seen["refusal"] = str(error)

with riffle.Loader("job.yaml", fields=["input_ids", "samples"]) as loader:
    step = loader.restore("ckpt")
    for number in range(5):
        if number == 2:
            loader.set_weights({"low": 1, "high": 3})
        batch = next(loader)
        seen["rows"] += zip(batch["samples"].tolist(), batch["input_ids"].tolist(), strict=True)
    seen["stops"] = loader.sync(stop=rank == 1).stop
    loader.save("ckpt", step + 5)
    loader.save_wait()

seen["has_mpi"] = "/libmpi" in Path("/proc/self/maps").read_text()
Path(f"seen.{rank}.json").write_text(json.dumps(seen))
dist.destroy_process_group()
