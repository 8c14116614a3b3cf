"""riffle-scale's sweeps and their reports."""

import csv
import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cluster import until
from driver import BUILD, HANG_SECONDS, environment, fault, launch, riffle, settings, write_h5

SCALE = BUILD / "bin/riffle-scale"
ONE_SERIES = ["--scalings=weak", "--engines=direct", "--shuffles=global", "--steps=10"]
ONCE = "--repeats=1"


def scale(*words, status=0):
    done = launch(*words, program=SCALE)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def results(folder="out"):
    return json.loads(Path(folder, "results.json").read_text())


def stall_rank_1():
    return fault("hold", "open", "tokens.h5", rank=1) | {"FAULT_UNTIL": "never"}


def plots(folder="out"):
    found = re.findall(r"<svg.*?</svg>", Path(folder, "report.html").read_text(), re.DOTALL)
    return [ElementTree.fromstring(svg) for svg in found]


def test_a_sweep_under_slurm_goes_on_after_its_jobs_are_cancelled(cluster):
    flags = ["--nodes=1,3", "--engines=collective", "--shuffles=global", "--group-sizes=2,256"]
    # Only the job on 3 nodes has a rank 1. It stalls, so the sweep cannot end by itself.
    stall = [f"{name}={value}" for name, value in stall_rank_1().items()]
    cluster.run("scontrol", "update", "PartitionName=batch", "State=DOWN")  # jobs only queue
    cluster.run(
        "env", *stall, SCALE, "sweep", "out", *flags, ONCE, "--steps=20", "--tokens=8M", "--no-wait"
    )
    cluster.run(SCALE, "sweep", "out", "--no-wait")
    assert len(cluster.run("squeue", "-h").splitlines()) == 2, "the jobs were submitted twice"
    cluster.run("scontrol", "update", "PartitionName=batch", "State=UP")
    first = until(lambda: list(Path().glob("out/points/*.json")), cluster.explain)[0]
    written = first.stat().st_mtime_ns
    cluster.run("scancel", "--partition=batch")
    until(lambda: not cluster.run("squeue", "-h"))
    assert cluster.attempt(SCALE, "report", "out").returncode == 1
    assert "weak-collective-global-256-3" in Path("out/report.html").read_text()

    cluster.run(SCALE, "sweep", "out")
    assert first.stat().st_mtime_ns == written and not list(Path("out").glob(".*"))
    points = results()["points"]
    sizes = [("strong", 1, 24), ("strong", 3, 8), ("weak", 1, 8), ("weak", 3, 8)]
    assert sorted((p["scaling"], p["ranks"], p["batch"]) for p in points) == sorted(2 * sizes)
    # The nodes of a local cluster share this machine's cores.
    assert {point["cores"] for point in points} == {len(os.sched_getaffinity(0))}
    for alone, three in zip(points[::2], points[1::2], strict=True):
        speed_up = three["tokens_per_second"] / alone["tokens_per_second"]
        assert (alone["efficiency"], three["efficiency"]) == (1, pytest.approx(speed_up / 3))
    assert [found["hosts"] for found in results()["hardware"].values()] == [
        ["n1"],
        ["n1", "n2", "n3"],
    ]
    assert len(plots()) == 20 and not results()["missing"]


def test_a_sweep_under_mpirun_goes_on_after_a_signal_and_reports():
    write_h5("tokens.h5", np.arange(2_000_000, dtype="<u4"))
    config = Path(settings("tokens.h5", seq_len=100, epochs=1, journal="real.jsonl"))
    config = config.rename("<b>é & co.json")
    flags = ["--launcher=mpirun", "--nodes=1,2", "--config", config, *ONE_SERIES, ONCE]
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0))), SCALE, "sweep", "my out"]
    env = environment(stall_rank_1())  # so that the signal comes before the second point ends
    with subprocess.Popen([*one_core, *flags], stderr=subprocess.PIPE, text=True, env=env) as sweep:
        assert "million tokens a second" in sweep.stderr.readline()
        sweep.terminate()
        assert sweep.wait(timeout=HANG_SECONDS) == 130
    assert os.listdir("my out/points") == ["weak-direct-global-1.json"]
    assert "take another folder" in scale("sweep", "my out", "--batch=2", status=2).stderr
    assert launch(*one_core[1:], program="taskset").returncode == 0

    points = results("my out")["points"]
    assert [(point["ranks"], point["oversubscribed"]) for point in points] == [
        (1, False),
        (2, True),
    ]
    for point in points:
        assert point["bytes_per_rank_min"] >= 11 * 8 * 101 * 4
        assert point["requests_per_rank_min"] >= 80
        assert 0 <= point["wait_median_seconds"] <= point["wait_p99_seconds"]
        assert min(point[f"{key}_seconds"] for key in ("open", "save", "restore")) > 0
    with open("my out/results.csv") as table:
        as_text = [{k: "" if v is None else str(v) for k, v in p.items()} for p in points]
        assert list(csv.DictReader(table)) == as_text

    page = Path("my out/report.html").read_text()
    assert "&lt;b&gt;é &amp; co.json" in page and "<b>" not in page
    assert not re.search(r"src=|href=(?!.plots/)|url\(|@import", page)
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    assert not cpu or cpu[1].strip() in page
    alone, crowded = list(plots("my out")[0].iterfind("{*}circle"))[:2]
    assert (alone.get("fill") == "white", crowded.get("fill") == "white") == (False, True)
    is_faster = points[1]["tokens_per_second"] > points[0]["tokens_per_second"]
    assert (float(crowded.get("cy")) - float(alone.get("cy"))) * (1 if is_faster else -1) <= 0
    assert not Path("real.jsonl").exists()


def test_each_repeat_is_a_run_of_its_own_and_the_report_says_what_was_used():
    write_h5("a.h5", np.zeros(400_000, "<u2") + 7, compression="gzip")
    np.arange(300_000, dtype="<u4").tofile("b.bin")
    half = {"name": "b", "path": "b.bin", "dtype": "uint32", "range": [0, 0.5]}
    config = settings([{"name": "a", "path": "a.h5"}, half])
    flags = ["--launcher=mpirun", "--nodes=1", "--config", config, *ONE_SERIES]
    assert "fits in the page cache of one machine" in scale("sweep", "out", *flags).stderr
    repeats = json.loads(Path("out/points/weak-direct-global-1.json").read_text())["repeats"]
    assert len({repeat["seed"] for repeat in repeats}) == 3
    (point,) = results()["points"]
    spread = [point[f"tokens_per_second{end}"] for end in ("_lowest", "", "_highest")]
    assert spread == sorted(repeat["run"]["tokens_per_second"] for repeat in repeats)
    assert results()["corpus_bytes"] == os.path.getsize("a.h5") + 600_000
    assert results()["versions"] == [riffle("--version")]
    assert results()["settings"] == [Path(config).read_text()]
    assert results()["hardware"]["1"]["hosts"] == [os.uname().nodename]


def test_a_sweep_compares_caches():
    write_h5("tokens.h5", np.arange(1, 500_000, dtype="<u4"))
    flags = ["--launcher=mpirun", "--nodes=1", "--config", settings("tokens.h5"), *ONE_SERIES, ONCE]
    scale("sweep", "out", *flags, f"--caches=none,Memory,{Path.cwd()}")
    requests = {point["cache"]: point["requests_per_rank_max"] for point in results()["points"]}
    assert set(requests) == {"none", "memory", str(Path.cwd())}
    assert max(requests["memory"], requests[str(Path.cwd())]) < 20 < requests["none"]
    assert "direct + memory" in Path("out/report.html").read_text()


def test_a_point_that_fails_is_reported_and_tried_again():
    flags = ["--launcher=mpirun", "--nodes=1", "--config", settings("late.h5"), *ONE_SERIES, ONCE]
    assert "late.h5" in scale("sweep", "out", *flags, status=1).stderr
    assert "late.h5" in Path("out/report.html").read_text() and not results()["points"]
    write_h5("late.h5", np.arange(10_000, dtype="<u2"))
    scale("sweep", "out")
    assert len(results()["points"]) == 1 and not results()["missing"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["sweep", "out", "--nodes=0"], "is no count"),
        (["sweep", "out", "--repeats=0"], "is no count"),
        (["sweep", "out", "--tokens=nan"], "is no count"),
        (["sweep", "out", "--engines=fast"], "no list of collective, direct"),
        (["sweep", "out", "--caches=scratch"], "one absolute folder"),
        (["sweep", "out", "--config=absent.yaml"], "absent.yaml: no such file"),
        (["sweep", "out", "--launcher=mpirun", "--hosts=localhost"], "--nodes goes to 4"),
        (["sweep", "."], "holds other files"),
        (["report", "."], "holds no sweep"),
        (["project", "--planning=notes.txt"], "is not from `riffle bench"),
        (["project", "--gpus-per-replica=3"], "does not divide"),
    ],
)
def test_bad_usage(words, cause):
    Path("notes.txt").write_text("mine")
    assert cause in scale(*words, status=2).stderr
    assert os.listdir() == ["notes.txt"]
