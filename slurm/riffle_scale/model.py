"""Projects a job's load on file system and network, from the way in which the engines read.

Requests are counted as if no two samples of a round were neighbours and nothing were cached, as
holds for one epoch of a large corpus.
"""

import math
from dataclasses import dataclass

from .programs import SEQ_LEN, Record

# As in runtime/engine, and in `riffle bench --parts planning`.
WHOLE_BLOCK_GROUPS_MAX = 8
WINDOW_BLOCKS = 64
PLANNED_BATCH = 8


@dataclass(frozen=True)
class Job:
    tokens: int = 100 * 10**12
    gpus: int = 16384
    gpus_per_node: int = 8
    gpus_per_replica: int = 1
    tokens_per_gpu_second: int = 8000
    token_bytes: int = 4
    group_size: int = 256
    block_samples: int = 128

    @property
    def replicas(self) -> int:
        return self.gpus // self.gpus_per_replica

    @property
    def tokens_per_second(self) -> int:
        return self.gpus * self.tokens_per_gpu_second

    @property
    def step_seconds(self) -> float:
        return PLANNED_BATCH * SEQ_LEN * self.replicas / self.tokens_per_second


def load(job: Job, engine: str, shuffle: str) -> Record:
    groups = math.ceil(job.replicas / job.group_size) if engine == "collective" else job.replicas
    group_ranks = math.ceil(job.replicas / groups)
    samples = job.tokens_per_second / SEQ_LEN
    wanted = samples * (SEQ_LEN + 1) * job.token_bytes
    requests, read = samples, wanted
    reads_blocks = shuffle == "blocks" and groups <= WHOLE_BLOCK_GROUPS_MAX
    if reads_blocks:  # each group reads all of them, cut into stripes so that each rank has one
        stripes = min(math.ceil((2 * group_ranks - 1) / WINDOW_BLOCKS), job.block_samples)
        requests, read = groups * samples * stripes / job.block_samples, groups * wanted
    nodes = math.ceil(job.gpus / job.gpus_per_node)
    return {
        "engine": engine,
        "shuffle": shuffle,
        "reads": "blocks" if reads_blocks else "samples",
        "requests a second": requests,
        "KB a request": read / requests / 1e3,
        "MB/s read": read / 1e6,
        "MB/s exchanged": wanted * (1 - 1 / group_ranks) / 1e6,
        "MB/s into a node": (read + wanted * (1 - 1 / group_ranks)) / nodes / 1e6,
    }


def planning(job: Job, measured: list[Record]) -> list[Record]:
    """The cost of planning at the job's size, interpolated between the measured sizes."""
    rows = []
    for packing in dict.fromkeys(row["packing"] for row in measured):
        own = (row for row in measured if row["packing"] == packing)
        times = sorted((row["ranks"], row["seconds_per_call"]) for row in own)
        seconds = _interpolate(times, job.replicas)
        # If the time has not even doubled, its growth is noise, and gives no limit.
        grows = times[-1][1] > 2 * times[-2][1]
        by_time = [(time, ranks) for ranks, time in times]
        limit = float(f"{_interpolate(by_time, job.step_seconds):.2g}") if grows else None
        rows.append(
            {
                "packing": packing,
                "ms a step": 1e3 * seconds,
                "% of a core": 100 * seconds / job.step_seconds,
                "replicas that fill the core": limit,
            }
        )
    return rows


def _interpolate(points: list[tuple[float, float]], x: float) -> float:
    after = next((i for i, point in enumerate(points) if point[0] >= x), len(points) - 1)
    if after == 0:
        return points[0][1]
    (x0, y0), (x1, y1) = points[after - 1], points[after]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
