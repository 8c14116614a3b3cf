"""Under `grows`, a source ends before the first file that is still being written or copied."""

import gzip
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import BUILD, dumped, errors_in, fault, launch, riffle, settings
from formats import datatrove, hdf5, llmc, megatron, npy, offsets_of, patch

SIZE = 3000


@pytest.fixture(autouse=True)
def folder(in_own_folder):
    os.mkdir("d")


def documents(shard):
    """The tokens count their offsets in the source, from 1000."""
    return np.split(np.arange(SIZE) + 1000 + shard * SIZE, [700, 1100, 2000])


def bare(stem, parts):
    np.concatenate(parts).astype("u2").tofile(f"{stem}.bin")


def dolma(stem, parts):
    bare(stem, parts)
    ends = offsets_of(parts)
    lines = "".join(f"{a},{b},id,source,0\n" for a, b in zip(ends, ends[1:], strict=False))
    Path(f"{stem}.csv.gz").write_bytes(gzip.compress(lines.encode()))


def masked(stem, parts):
    npy(f"{stem}.npy", parts)
    np.save(f"{stem}_loss_mask.npy", np.ones(SIZE, bool))


def bare_masked(stem, parts):
    bare(stem, parts)
    np.ones(SIZE, "u1").tofile(f"{stem}_loss_mask.bin")


def with_loss(stem, parts):
    datatrove(stem, parts)
    np.ones(SIZE, "u1").tofile(f"{stem}.ds.loss")


def native(stem, parts):
    riffle("pack", f"{stem}.h5", hdf5("unpacked.h5", parts))


KINDS = {
    "hdf5": (lambda stem, parts: hdf5(f"{stem}.h5", parts), {}),
    "gzip": (lambda stem, parts: hdf5(f"{stem}.h5", parts, compression="gzip"), {}),
    "latest": (lambda stem, parts: hdf5(f"{stem}.h5", parts, "i4", {"libver": "latest"}), {}),
    "native": (native, {}),
    "npy": (lambda stem, parts: npy(f"{stem}.npy", parts), {}),
    "npy+dtype": (lambda stem, parts: npy(f"{stem}.npy", parts), {"dtype": "uint16"}),
    "llmc": (lambda stem, parts: llmc(f"{stem}.bin", parts), {}),
    "megatron": (megatron, {}),
    "megatron+dtype": (megatron, {"dtype": "uint16"}),
    "datatrove": (with_loss, {}),
    "dolma": (dolma, {"dtype": "uint16", "packing": "documents"}),
    "bare": (bare, {"dtype": "uint16"}),
    "masked": (masked, {}),
    "bare_masked": (bare_masked, {"dtype": "uint16"}),
}


def write(kind, shards, folder="d"):
    for shard in shards:
        KINDS[kind][0](f"{folder}/part-{shard}", documents(shard))
    return {"path": folder, "grows": True, **KINDS[kind][1]}


def age_files():
    """A file that was changed a moment ago gets a second look, which takes time."""
    for path in Path().rglob("*"):
        os.utime(path, (0, 0), follow_symlinks=False)


def run(source, *flags, **options):
    for old in Path().glob("rows.*.jsonl"):
        old.unlink()
    job = settings(source, shuffle="none", epochs=1, seq_len=500)
    return launch("run", job, "--dump", "rows", *flags, **options)


def shards_in(done):
    """How many shards the run has read. It must have read those whole, and in order."""
    assert done.returncode == 0, done.stderr
    rows = dumped("rows")
    seen = dict.fromkeys(t for row in rows for t in row["input_ids"] + row["labels"][-1:] if t > 0)
    seen |= dict.fromkeys(t for row in rows for t in row["labels"] if t > 0)
    assert list(seen) == list(range(1000, 1000 + len(seen))) and len(seen) % SIZE == 0
    return len(seen) // SIZE


def check_left_out(source, name, shards=2):
    age_files()
    done = run(source)
    assert shards_in(done) == shards
    (notice,) = done.stderr.splitlines()
    assert f"/{name}" in notice and "is left out" in notice, notice


def cut(path, size):
    os.truncate(path, size if size >= 0 else os.path.getsize(path) + size)


def remove(path, _):
    os.remove(path)


def zero(path, size):
    """As if the file had been filled with zeros before the copy began."""
    patch(path, size, bytes(os.path.getsize(path) - size))


def sparse(path, size):
    whole = os.path.getsize(path)
    os.truncate(path, size)
    os.truncate(path, whole)


STAGES = {
    "hdf5": [(cut, ".h5", [0, 5, 40, 3000, -1]), (zero, ".h5", [0, 100, 5000, -40])],
    "gzip": [(cut, ".h5", [3000]), (zero, ".h5", [1000, 4500, 6000, -3000])],
    "latest": [(cut, ".h5", [20, -1]), (sparse, ".h5", [5000])],
    "native": [(cut, ".h5", [9000]), (sparse, ".h5", [0, 5000, 9000])],
    "npy": [(cut, ".npy", [0, 3, 30, 128, -2]), (zero, ".npy", [0, 3000])],
    "npy+dtype": [(cut, ".npy", [0, 3, 4])],
    "llmc": [(cut, ".bin", [0, 4, 10, 1024, -2]), (zero, ".bin", [2000])],
    "megatron": [
        (remove, ".idx", [0]),
        (remove, ".bin", [0]),
        (cut, ".idx", [0, 20, -8]),
        (cut, ".bin", [0, 100, -2]),
        (zero, ".idx", [0, 40, -8]),
        (zero, ".bin", [3000]),
    ],
    "megatron+dtype": [(remove, ".idx", [0]), (cut, ".idx", [0])],
    "datatrove": [
        (remove, ".ds", [0]),
        (remove, ".ds.index", [0]),
        (remove, ".ds.loss", [0]),
        (cut, ".ds", [100]),
        (cut, ".ds.index", [0, 12]),
        (cut, ".ds.loss", [100]),
    ],
    "dolma": [(remove, ".csv.gz", [0]), (cut, ".csv.gz", [0, 30]), (cut, ".bin", [100])],
    "bare": [(cut, ".bin", [0, 101]), (sparse, ".bin", [0, 3000])],
    "masked": [
        (remove, "_loss_mask.npy", [0]),
        (remove, ".npy", [0]),
        (cut, "_loss_mask.npy", [0, 200]),
        (zero, "_loss_mask.npy", [0]),
    ],
    "bare_masked": [(cut, "_loss_mask.bin", [0, 200]), (cut, ".bin", [1000])],
}


def slow_but(quick, values):
    return [v if v in quick else pytest.param(v, marks=pytest.mark.slow) for v in values]


@pytest.mark.parametrize("kind", slow_but(["hdf5", "megatron", "masked", "bare"], STAGES))
def test_an_incomplete_file_is_left_out_with_those_after_it(kind):
    source = write(kind, range(4))
    for spoil, ending, sizes in STAGES[kind]:
        path = Path(f"d/part-2{ending}")
        whole = path.read_bytes()
        for size in sizes:
            print(spoil.__name__, ending, size)
            spoil(path, size if size >= 0 or spoil is cut else len(whole) + size)
            check_left_out(source, "part-2")
            path.write_bytes(whole)
    age_files()
    done = run(source)
    assert (shards_in(done), done.stderr) == (4, "")


def test_an_hdf5_file_is_left_out_until_its_writer_closes_it():
    source = write("hdf5", range(2))
    with h5py.File("d/part-2.h5", "w") as file:
        file["tokens"] = np.concatenate(documents(2))
        check_left_out(source, "part-2.h5")
        file.flush()
        check_left_out(source, "part-2.h5")
    assert shards_in(run(source)) == 3


def test_a_file_with_a_hole_in_its_middle_is_left_out():
    source = write("npy", range(2))
    whole = Path(npy("whole.npy", [np.arange(1, 30000)])).read_bytes()
    with open("d/part-2.npy", "wb") as file:
        file.write(whole[:8192])
        file.seek(32768)
        file.write(whole[32768:])
    if os.stat("d/part-2.npy").st_blocks * 512 >= len(whole):
        pytest.skip("this file system keeps no holes")
    check_left_out(source, "part-2.npy")


def test_zeros_that_all_files_end_in_are_padding():
    for shard in range(2):
        npy(f"d/part-{shard}.npy", [*documents(shard), np.zeros(3000)])
    age_files()
    assert riffle("plan", settings({"path": "d", "grows": True}))["sources"][0]["tokens"] == 12000


TEMPORARY = [
    ".c.h5.Ab12Cd",
    "c.h5.partial",
    "c.h5.1a2b3c4d.partial",
    "c.h5.6eF5b5dA",
    "c.h5_.gstmp",
]


@pytest.mark.parametrize("path", ["d", "d/*.h5"])
@pytest.mark.parametrize("name", TEMPORARY)
def test_a_temporary_name_holds_back_the_files_after_it(name, path):
    for shard, stem in enumerate("abcd"):
        hdf5(f"d/{stem}.h5", documents(shard))
    source = {"path": path, "grows": True}
    os.rename("d/c.h5", f"d/{name}")
    check_left_out(source, "c.h5 still has a temporary name")
    shutil.copy(f"d/{name}", "d/c.h5")  # as after a copy that was killed, and made again
    done = run(source)
    assert (shards_in(done), done.stderr) == (4, "")


def test_temporary_names_of_other_files_hold_nothing_back():
    source = write("hdf5", range(2))
    for name in ".other-0.h5.Ab12Cd", ".part-0.md.Ab12Cd", "part-0.json.tmp":
        Path("d", name).touch()
    done = run({**source, "path": "d/part-*"})
    assert (shards_in(done), done.stderr) == (2, "")


@pytest.mark.parametrize(
    "names, missing",
    [
        ("s-0 s-1 s-3 s-4", "s-2"),
        ("s-008 s-009 s-011", "s-010"),
        ("s-0-of-9 s-1-of-9 s-5-of-9", "s-2-of-9"),
        ("0/s 1/s 3/s", "2/s"),
        ("00_0 00_1 00_3 01_0", "00_2"),
        ("a-7 b-1 b-3", "b-2"),
        ("a/s-0 a/s-1 b/s-1", "b/s-0"),
        ("0/s-0 0/s-1 1/s-1", "1/s-0"),
        ("0/s-0 0/s-1 1/s-0 1/s-1 2/s-1", "2/s-0"),
        ("0/s-0 1/s-0 1/s-1 2/s-0 3/s-0", None),
        ("d1_01 d1_02 d1_03 d2_03 d2_04", "d2_01"),
        ("a/s-0 a/s-1 b/s-2 b/s-3", None),
        ("a/s-0 a/s-1 b/s-4 c/s-2 c/s-3", None),
        ("a/s-1 a/s-2 b/s-0 b/s-1", None),
        ("2024-01-01 2024-01-02 2024-02-02", None),
        ("s-0 s-100 s-200", None),
        ("s-17 s-35 s-36", None),
        ("00_0 00_1 01_0 01_1", None),
        ("2024-01-01 2024-01-02 2024-01-05", None),
        ("20240130 20240131 20240201", None),
        ("CC-2021 CC-2022 CC-2024", None),
    ],
)
def test_a_gap_in_the_numbering(names, missing):
    for shard, name in enumerate(names.split()):
        Path("d", name).parent.mkdir(exist_ok=True)
        npy(f"d/{name}.npy", documents(shard))
    source = {"path": "d/*", "grows": True}
    if missing:
        whole = sum(name < missing for name in names.split())
        check_left_out(source, f"{missing}.npy is missing from the numbering", shards=whole)
        source["path"] = [f"d/{name}.npy" for name in names.split()]
    assert shards_in(run(source)) == len(names.split())


def test_an_empty_folder_holds_back_the_folders_after_it():
    for shard, name in (0, "a"), (1, "a"), (2, "c"):
        os.makedirs(f"d/{name}", exist_ok=True)
        npy(f"d/{name}/{shard}.npy", documents(shard))
    os.mkdir("d/b")
    for path in "d/*", ["d/a", "d/b", "d/c"]:
        check_left_out({"path": path, "grows": True}, "b")


def test_a_mask_that_arrives_before_its_tokens():
    source = write("masked", range(3))
    os.remove("d/part-2.npy")
    check_left_out(source, "part-2_loss_mask.npy")


@pytest.mark.parametrize("name", ["part-{}", "keep{}"])
@pytest.mark.parametrize("tokens, masks", [("0123", "01"), ("0123", "013"), ("01", "0123")])
def test_masks_that_the_settings_name(name, tokens, masks):
    source = write("npy", map(int, tokens)) | {"mask_path": "m"}
    os.mkdir("m")
    for shard in masks:
        np.save(f"m/{name.format(shard)}.npy", np.ones(SIZE, bool))
    if len(tokens) > 2:
        check_left_out(source, "part-2.npy")
    assert shards_in(run(source)) == 2


def test_a_file_without_a_header_that_is_still_growing():
    source = write("bare", range(4))
    cut("d/part-2.bin", 4000)
    # It grows at the second time that it is opened, which is just after its probe.
    grow = fault("shell", "open", "part-2.bin", after=2)
    grow["FAULT_COMMAND"] = "head -c 2000 d/part-0.bin >> d/part-2.bin"
    os.utime("d/part-2.bin", (2**32, 2**32))  # recent, however slow this machine is
    done = run(source, env=grow)
    assert shards_in(done) == 2 and "part-2.bin is still changing" in done.stderr


def test_a_file_that_was_finished_a_moment_ago_is_taken():
    done = run(write("bare", range(3)))
    assert (shards_in(done), done.stderr) == (3, "")


def longer(path):
    with open(path, "ab") as file:
        file.write(b"more")


def floats_with_a_note(path):
    """The attribute's text ends the file, in a page that is otherwise zeros."""
    with h5py.File(path, "w") as file:
        file["tokens"] = np.ones(SIZE)
        file.attrs["note"] = "text"


DAMAGE = [
    ("hdf5", floats_with_a_note, ".h5", "floating-point"),
    ("npy", longer, ".npy", "something was added"),
    ("npy", lambda path: np.save(path, np.zeros(SIZE)), ".npy", "floating-point"),
    ("hdf5", lambda path: Path(path).write_text("<html>Not found</html>"), ".h5", "not an HDF5"),
    ("hdf5", lambda path: patch(path, 96, b"\xff" * 600), ".h5", "part-1.h5"),
    ("hdf5", lambda path: os.rename(path, f"{path}.bak"), ".h5", "different kinds"),
    ("megatron", longer, ".bin", "disagrees"),
    ("masked", lambda path: np.save(path, np.ones(7, bool)), "_loss_mask.npy", "does not fit"),
]


@pytest.mark.parametrize("kind, spoil, ending, words", DAMAGE)
def test_damage_stays_an_error(kind, spoil, ending, words):
    source = write(kind, range(2))
    spoil(f"d/part-1{ending}")
    age_files()
    (error,) = errors_in(run(source))
    assert words in error and "part-1" in error


def test_a_source_needs_one_whole_file():
    source = write("npy", range(2))
    cut("d/part-0.npy", 500)
    assert "part-0.npy: its header gives" in errors_in(run(source))[0]
    os.rename("d/part-0.npy", "d/part-0.npy.partial")
    assert "no whole file comes before it" in errors_in(run(source))[0]


def test_nothing_is_left_out_without_grows():
    source = write("npy", [0, 1]) | {"grows": False}
    os.rename("d/part-1.npy", "d/part-5.npy")
    assert shards_in(run(source)) == 2
    cut("d/part-5.npy", 500)
    assert "cut short" in errors_in(run(source))[0]


def test_each_of_several_sources_ends_on_its_own():
    os.mkdir("e")
    first, second = write("masked", range(4)), write("masked", range(3), "e")
    cut("d/part-1_loss_mask.npy", 200)
    np.save("e/part-2_loss_mask.npy", np.arange(SIZE) >= 100)
    sources = [first | {"name": "a"}, second | {"name": "b"}]
    assert run(sources, ranks=3).returncode == 0
    labels = [t for row in dumped("rows") for t in row["labels"] if t != -100]
    ids = np.arange(1000, 1000 + 3 * SIZE)
    assert sorted(labels) == sorted([*ids[1:SIZE], *ids[1 : 2 * SIZE], *ids[2 * SIZE + 100 :]])


@pytest.mark.parametrize("rank", slow_but([1], [0, 1]))
def test_ranks_that_list_different_files_take_those_that_all_see(rank):
    """Each rank has a folder of its own under one path, as with a disk on each node."""
    for own in range(2):
        os.makedirs(f"{own}/d")
        write("masked", range(4 if own == rank else 2), f"{own}/d")
    source = {"path": "/proc/self/cwd/d", "grows": True}
    job = Path(settings(source, shuffle="none", epochs=1, seq_len=500)).absolute()
    script = f"cd $OMPI_COMM_WORLD_RANK && exec {BUILD}/bin/riffle run {job} --dump ../rows"
    done = launch("-c", script, program="sh", ranks=2)
    assert shards_in(done) == 2 and "part-2.npy is not seen alike" in done.stderr
    settings(source | {"grows": False})
    assert "must see the same files" in launch("-c", script, program="sh", ranks=2).stderr


def test_a_short_mask_ends_the_source_on_the_rank_that_did_not_probe_it_too():
    source = write("masked", range(3))
    cut("d/part-2_loss_mask.npy", 200)
    done = run(source, ranks=2)
    assert shards_in(done) == 2 and "part-2.npy is cut short" in done.stderr


@pytest.mark.parametrize("ranks", slow_but([None], [None, 2]))
def test_files_that_are_added_do_not_disturb_a_running_job(ranks):
    source = write("hdf5", range(4))
    os.mkdir("later")
    os.rename("d/part-3.h5", "later/part-3.h5")
    shutil.copy("d/part-2.h5", "later/part-2.h5")
    cut("d/part-2.h5", 3000)
    arrive = fault("shell", "mkdir", "ckpt") | {"FAULT_COMMAND": "cp later/* d"}
    flags = ["--ckpt", "ckpt", "--save-every", 1, "--set", "read_ahead=1", "--step-ms", 10]
    done = run(source, *flags, ranks=ranks, env=arrive)
    assert shards_in(done) == 2 and len(done.stderr.splitlines()) == 1
    assert shards_in(run(source)) == 4


def test_a_resume_takes_up_what_is_finished_and_names_what_the_checkpoint_lacks():
    source = write("npy", range(4))
    whole = Path("d/part-2.npy").read_bytes()
    cut("d/part-2.npy", 500)
    job = settings(source, epochs=1, seq_len=500)
    riffle("run", job, "--ckpt", "ckpt", "--samples", 5, "--dump", "first")
    Path("d/part-2.npy").write_bytes(whole)
    riffle("run", job, "--ckpt", "ckpt", "--dump", "second")
    labels = [t for row in dumped("first", "second") for t in row["labels"] if t != -100]
    assert sorted(labels) == list(range(1001, 1000 + 4 * SIZE))
    cut("d/part-2.npy", 500)
    (error,) = errors_in(launch("run", job, "--ckpt", "ckpt"))
    assert "had 12000 at the save" in error and "part-2.npy is cut short" in error
