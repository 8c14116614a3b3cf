"""The cache makes few and large reads, and neither it nor its faults change the stream."""

import json
import os
import socket
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import (
    RIFFLE,
    environment,
    fault,
    launch,
    refusal,
    riffle,
    settings,
    slow_clock,
    wait_for,
    write_h5,
)

BLOCK = 1 << 20  # tokens
BLOCKS, LENGTH = 8, 2048
SAMPLES = BLOCKS * BLOCK // LENGTH
TOKENS = (np.arange(BLOCKS * BLOCK, dtype="u4") * 7 % 50021 + 1).astype("u2")


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """Documents end with the id 1, about every 500 tokens."""
    folder = tmp_path_factory.mktemp("native")
    np.save(folder / "in.npy", np.where(TOKENS % 499 == 0, 1, TOKENS))
    riffle("pack", folder / "tokens.h5", folder / "in.npy", "--eos", 1)
    return folder / "tokens.h5"


def job_of(source, **job):
    return settings(source, **{"seq_len": LENGTH, "batch": 2, "epochs": 1, **job})


def run(source, *flags, ranks=None, **job):
    """The time for filling never runs out on the slow clock, so the counts do not vary."""
    return riffle("run", job_of(source, **job), "--digest", *flags, ranks=ranks, env=slow_clock())


def most_reads(report):
    return report["per_rank"]["ranges_read"]["max"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def notices(done):
    assert done.returncode == 0, done.stderr
    return [line for line in done.stderr.splitlines() if "cache" in line]


@pytest.mark.parametrize(("place", "ranks"), [("memory", None), (".", None), ("MEMORY", 4)])
def test_each_byte_is_read_once_in_blocks(native, place, ranks):
    plain, cached = run(native), run(native, cache=place, ranks=ranks)
    assert cached["digest"] == plain["digest"]
    first_call = 2 * (ranks or 1)
    assert cached["bytes_read"] == 2 * (len(TOKENS) + first_call * (LENGTH + 1))
    assert most_reads(cached) <= BLOCKS // (ranks or 1) + first_call
    assert sorted(path.name for path in Path().iterdir()) == ["job.json"]


def test_the_first_batch_reads_only_its_samples(native):
    job = job_of(native, cache="memory", packing="best_fit")
    assert riffle("run", job, "--samples", 2)["bytes_read"] <= 2 * 2 * (LENGTH + 1)


@pytest.mark.parametrize("place", ["memory", "."])
def test_what_does_not_fit_is_read_sample_by_sample(native, place):
    job = {"cache": place, "cache_size": "9Mi", "read_ahead": 0}
    cached = run(native, **job)
    assert cached["digest"] == run(native)["digest"]
    assert most_reads(cached) == pytest.approx(SAMPLES / 2, rel=0.01)
    plan = riffle("plan", job_of(native, **job | {"cache_size": "8Mi"}), "--replicas", 1)
    assert plan["cached_share"] == pytest.approx(0.5, rel=0.01)
    assert plan["requests"] == pytest.approx(most_reads(cached), rel=0.01)
    assert plan["requests_without_cache"] == SAMPLES


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("shuffle", ["global", "blocks", "none"])
def test_the_size_that_plan_names_holds_everything(native, shuffle, ranks):
    job = {"shuffle": shuffle, "epochs": 2, "packing": "documents"}
    size = riffle("plan", job_of(native, **job), "--replicas", ranks or 1)["cache_bytes_for_all"]
    cached = run(native, cache="memory", cache_size=size, ranks=ranks, **job)
    assert cached["digest"] == run(native, **job)["digest"]
    assert most_reads(cached) < 50


def test_that_size_counts_whole_blocks_and_their_owners(native):
    """Every third source is large, so on 3 ranks one has most of the bytes."""
    for number in range(12):
        np.save(f"{number}.npy", TOKENS[number:][: BLOCK // (2 if number % 3 == 0 else 64)])
    uneven = [{"name": f"s{number}", "path": f"{number}.npy"} for number in range(12)]
    cut = [{"path": str(native), "range": [0.05, 0.3]}]
    for sources, ranks in (uneven, 3), (cut, 1):
        job = job_of(sources, epochs=2)
        size = riffle("plan", job, "--replicas", ranks)["cache_bytes_for_all"]
        flags = ["--set", "cache=memory", "--set", f"cache_size={size}"]
        assert most_reads(riffle("run", job, *flags, ranks=ranks, env=slow_clock())) < 20


@pytest.mark.slow
def test_a_rank_that_reads_for_a_busy_owner_does_not_fetch_its_blocks(native):
    """In stored order, one owner has a whole round, which is more than it may send."""
    job = {"shuffle": "none", "read_ahead": "1Mi"}
    cached = run(native, cache="memory", ranks=10, **job)
    assert cached["digest"] == run(native, **job)["digest"]
    assert cached["bytes_read"] < 2 * TOKENS.nbytes


@pytest.mark.parametrize("layout", [{}, {"cp": 2}, {"tp": 2}])
def test_rows_that_stay_in_the_cache_are_right_beside_excluded_ones(layout):
    """Some rounds have an excluded run, and must copy their rows to pad it."""
    np.save("a.npy", TOKENS[: 2 * BLOCK])
    runs = [json.dumps({"tokens": [at, at + 9]}) for at in range(5, 2 * BLOCK, 99_000)]
    Path("list").write_text("\n".join(runs))
    source = {"path": "a.npy", "exclude": "list"}
    job = {"layout": layout, "read_ahead": "128Ki", "epochs": 2, "ranks": 2 if layout else None}
    assert run(source, cache="memory", **job)["digest"] == run(source, **job)["digest"]


def test_an_id_past_the_vocabulary_is_found_in_a_kept_block():
    np.save("a.npy", np.where(np.arange(BLOCK) == 900_000, 60_000, TOKENS[:BLOCK]))
    job = job_of("a.npy", cache="memory", vocab_size=55_000, shuffle="none")
    assert "token 900000 is 60000" in refusal("run", job, status=1, env=slow_clock())


def test_document_bounds_are_cached_too():
    with h5py.File("short.h5", "w") as file:
        file["tokens"] = TOKENS[: 4 * BLOCK]
        file["doc_offsets"] = np.arange(0, 4 * BLOCK + 1, 2)  # more than the pages of bounds hold
    env = fault("log", "read", "short.h5") | slow_clock()
    counts = []
    for cache in ["none", "memory"]:
        job = job_of("short.h5", packing="documents", cache=cache, read_ahead=0)
        counts.append(launch("run", job, "--samples", 40, env=env).stderr.count("read by"))
    assert counts[1] < counts[0] / 4


def test_compressed_chunks_are_inflated_once():
    write_h5("gzip.h5", TOKENS.astype("i4"), chunks=(3 * BLOCK // 2,), compression=1)
    write_h5("flat.h5", TOKENS)
    cached = run("gzip.h5", cache="memory", ranks=2)
    assert cached["digest"] == run("flat.h5")["digest"]
    assert cached["bytes_read"] == 4 * len(TOKENS)


def test_masks_and_small_files_are_cached():
    for number, part in enumerate(np.array_split(TOKENS[:BLOCK], 7)):
        write_h5(f"part-{number}.h5", part)
        write_h5(f"part-{number}.h5", part % 3 > 0, "loss_mask")
    cached = run("part-*.h5", cache=".", ranks=2)
    assert cached["digest"] == run("part-*.h5")["digest"]
    assert most_reads(cached) <= 2 * (4 + 4)


@pytest.mark.parametrize(("name", "packing"), [("tokens", "concat"), ("doc_offsets", "best_fit")])
def test_a_block_with_a_wrong_checksum_is_an_error(name, packing):
    """There are so many documents that the first batch does not read the bounds of all."""
    np.save("in.npy", np.where(TOKENS % 8 == 0, 1, TOKENS)[: 2 * BLOCK])
    riffle("pack", "copy.h5", "in.npy", "--eos", 1)
    with h5py.File("copy.h5", "r+") as file:
        file[name][len(file[name]) // 2] += 1
    run("copy.h5", packing=packing)
    job = job_of("copy.h5", cache="memory", packing=packing)
    message = refusal("run", job, status=1, env=slow_clock())
    assert f"copy.h5: /{name} " in message and "their checksum is wrong" in message


def test_a_block_that_cannot_be_read_whole_is_no_error_by_itself():
    with h5py.File("holes.h5", "w") as file:
        tokens = file.create_dataset("tokens", (BLOCK,), "u2", chunks=(1024,))
        tokens[:-2048], tokens[-1024:] = TOKENS[: BLOCK - 2048], TOKENS[:1024]
    source = {"path": "holes.h5", "range": [0, 0.5]}
    assert run(source, cache="memory")["digest"] == run(source)["digest"]


@pytest.mark.parametrize(
    ("kind", "calls", "after", "words"),
    [
        ("enospc", "write", 3, "No space left on device. It keeps what it has"),
        ("eio", "read", 100, "Input/output error. This rank now reads the token files"),
        slow("stall", "write", 3, "it has not answered"),
        ("stall", "read", 100, "it has not answered"),
        slow("stall", "open", 0, "it has not answered"),
        ("eacces", "open", 0, "Permission denied"),
    ],
)
@pytest.mark.parametrize("ranks", [None, slow(3)])
def test_a_fault_of_the_folder_costs_one_notice(native, kind, calls, after, words, ranks):
    Path("scratch").mkdir()
    env = fault(kind, calls, "/scratch", after=after // (ranks or 1), rank=ranks and 1)
    env.setdefault("FAULT_CLOCK", "never")
    done = launch("run", job_of(native, cache="scratch"), "--digest", ranks=ranks, env=env)
    (notice,) = notices(done)
    assert words in notice and f"{Path.cwd()}/" in notice
    assert run(native)["digest"] in done.stdout


def test_a_folder_that_is_slow_but_answers_is_passed_over(native):
    """Each write is within the patience, and those of one round are far over the timeout."""
    Path("scratch").mkdir()
    env = fault("slow", "write", "/scratch/") | {"FAULT_SECONDS": 1.5}
    done = launch("run", job_of(native, cache="scratch", batch=16), "--digest", env=env)
    (notice,) = notices(done)
    assert "it has not answered" in notice and socket.gethostname().split(".")[0] in notice
    assert run(native)["digest"] in done.stdout


def test_storage_that_fails_only_large_reads_costs_one_notice(native):
    env = fault("eio", "read", native.name) | {"FAULT_BYTES": BLOCK}
    done = launch("run", job_of(native, cache="memory", batch=16), "--digest", env=env)
    (notice,) = notices(done)
    assert "Input/output error" in notice and run(native)["digest"] in done.stdout


def test_it_leaves_room_on_a_disk_that_others_fill(native):
    Path("scratch").mkdir()
    mount = "mount -t tmpfs -o size=40m none scratch"
    if subprocess.run(["unshare", "-rm", "sh", "-c", mount], check=False).returncode != 0:
        pytest.skip("this user cannot mount a small file system")
    env = fault("shell", "write", "/scratch/") | slow_clock()
    env |= {"FAULT_COMMAND": "fallocate -l 26M scratch/other"}
    wrapper = ["-rm", "sh", "-c", f'{mount} && exec "$@"', "sh", RIFFLE]
    done = launch(*wrapper, "run", job_of(native, cache="scratch"), program="unshare", env=env)
    (notice,) = notices(done)
    assert "little of its disk is left" in notice


def test_a_missing_folder_costs_one_notice_for_all_ranks(native):
    done = launch("run", job_of(native, cache="gone"), "--digest", ranks=3)
    (notice,) = notices(done)
    assert "gone: cannot make a file" in notice and "No such file" in notice
    assert run(native)["digest"] in done.stdout


def test_a_size_beyond_what_is_free_is_lowered(native):
    (notice,) = notices(launch("run", job_of(native, cache="memory", cache_size="1000T")))
    assert "since no more is free" in notice


def cache_file_of(process):
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        if link.exists() and "/scratch/" in os.readlink(link):
            return link
    return None


@pytest.mark.parametrize("damage", ["zeros", "moved", "truncated", "removed", "killed"])
def test_damage_in_mid_run_gives_no_wrong_token(native, damage):
    """The run is held at a read of its cache, which has no name and is reached through /proc."""
    Path("scratch").mkdir()
    env = fault("hold", "read", "/scratch/", after=500) | slow_clock() | {"FAULT_UNTIL": "go"}
    env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    process = subprocess.Popen(
        [RIFFLE, "run", job_of(native, cache="scratch"), "--digest"],
        env=environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for(Path(env["FAULT_MARK"]).exists, process)
    assert not list(Path("scratch").iterdir())
    with open(cache_file_of(process), "r+b") as file:
        if damage == "killed":
            process.kill()
        elif damage == "removed":
            Path("scratch").rmdir()
        elif damage == "truncated":
            file.truncate(BLOCK)
        else:
            page = file.read(4096) if damage == "moved" else bytes(4096)
            file.seek(100 * 4096)
            file.write(page * 500)
    Path("go").touch()
    out, errors = process.communicate()
    if damage == "killed":
        assert not list(Path("scratch").iterdir())
        return
    assert process.returncode == 0 and run(native)["digest"] in out
    assert errors.count("the cache in") == (damage != "removed")


def test_plan_says_where_reads_will_not_be_large(native):
    def warnings(replicas, **job):
        return " ".join(riffle("plan", job_of(native, **job), "--replicas", replicas)["warnings"])

    assert warnings(2048, shuffle="blocks") == ""
    assert "would read single samples" in warnings(2049, shuffle="blocks")
    assert warnings(2049, shuffle="blocks", group_size=512) == ""
    assert "must hold all" in warnings(1, shuffle="blocks", cache="memory", cache_size="1Mi")
    assert "each of 64 exchange groups" in warnings(64, engine="direct", cache="memory")
    assert "give `cache_size`" in warnings(1, cache="gone")


def test_a_cache_must_be_given_a_place(native):
    assert "say where: `memory`, a folder" in refusal("run", job_of(native, cache=True), status=2)
    assert "say where" in refusal("run", job_of(native, cache="Auto"), status=2)
    assert "not expanded" in refusal("run", job_of(native, cache="$TMPDIR"), status=2)
    assert "has no effect" in notices(launch("run", job_of(native, cache_size="1Gi")))[0]
    assert most_reads(run(native, cache=False, read_ahead=0)) > SAMPLES * 0.99


def test_the_scratch_folder_serves_where_the_settings_do_not_say(native):
    def cached_bytes(ranks=None, **job):
        env = slow_clock() | {"RIFFLE_SCRATCH": Path.cwd()}
        flags = ["--samples", 2 * 4 * (ranks or 1)]
        return riffle("run", job_of(native, **job), *flags, ranks=ranks, env=env)["cached_bytes"]

    assert cached_bytes() > 0
    assert cached_bytes(cache="none") == cached_bytes(mpi_io="always") == 0
    assert cached_bytes(ranks=9, engine="direct") == 0
