"""Projects a job's load on file system, metadata server and network, from how the engines read.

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

# As in io/read and runtime/engine/file_checks.c, and in `riffle bench --parts metadata`.
OPEN_FILES_MAX = 65536
SAMPLES_PER_CHECK = 50
CALLS_TO_PROBE = 5  # an HDF5 file; a flat one takes 2 or 3
CALLS_TO_OPEN = 2
CALLS_TO_REOPEN = 3  # with the check of the file that is closed to make room
VIEW_CALLS = 1  # for each rank, with the files in one folder
BYTES_PER_FILE = 250  # with a path of 90 characters


@dataclass(frozen=True)
class Job:
    tokens: int = 100 * 10**12
    files: int = 10_000
    gpus: int = 16384
    gpus_per_node: int = 8
    gpus_per_replica: int = 1
    tokens_per_gpu_second: int = 8000
    token_bytes: int = 4
    group_size: int = 256
    block_samples: int = 128
    descriptor_limit: int = 2 * OPEN_FILES_MAX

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


def start_up(job: Job) -> Record:
    """One rank lists the files, and one probes each."""
    return {
        "files": job.files,
        "metadata calls to open": CALLS_TO_PROBE * job.files + VIEW_CALLS * job.gpus,
        "MB a rank for the files": BYTES_PER_FILE * job.files / 1e6,
    }


def metadata(job: Job, engine: str) -> Record:
    """While streaming under `shuffle: global`, with one source in files of equal size."""
    groups = math.ceil(job.replicas / job.group_size) if engine == "collective" else job.replicas
    readers = job.replicas if engine == "collective" else job.gpus
    needed = math.ceil(job.files * groups / job.replicas)
    kept = min(needed, job.descriptor_limit // 2, OPEN_FILES_MAX)
    per_sample = 1 / SAMPLES_PER_CHECK + CALLS_TO_REOPEN * (1 - kept / needed)
    samples = job.tokens_per_second / SEQ_LEN * readers / job.replicas
    return {
        "engine": engine,
        "files a rank reads": needed,
        "files held open in all": kept * readers,
        "calls for first opens": CALLS_TO_OPEN * kept * readers,
        "later calls a sample": per_sample,
        "later calls a second": per_sample * samples,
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
