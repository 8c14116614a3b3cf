"""riffle-scale's report, from made-up measurements of jobs that no test could run."""

import json
import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from driver import BUILD, launch

GIB = 2**30
PLAN = {"config": "/work/train.yaml", "nodes": [1, 4, 16], "ranks_per_node": 2}
PLAN |= {"scalings": ["weak"], "engines": ["direct"], "shuffles": ["global"], "set": ["seq_len=64"]}
RATES = {1: [9e6, 30e6, 10e6], 4: [32e6, 28e6, 36e6], 16: [80e6, 96e6, 40e6]}
VERSIONS = {"riffle": "7.1", "mpi": "Some MPI 9", "hdf5": "1.99.0", "cuda": None, "kernels": "neon"}


def point(nodes, corpus=10**6 * GIB, name="web", host="node", settings="seq_len: 8", mpi=None):
    times = ["wait_median_seconds", "wait_p99_seconds", "wait_seconds", "wait_share"]
    run = dict.fromkeys([*times, "open_seconds", "save_seconds"], 0.5) | {"ranks": 2 * nodes}
    run["per_rank"] = dict.fromkeys(["bytes_read", "ranges_read"], {"min": 1, "max": 2})
    source = {"packing": "concat", "files": 3, "tokens": 1000, "stored_bytes": corpus // 2}
    run["sources"] = [{"name": name, **source}, {"name": "code", **source}]
    runs = [run | {"tokens_per_second": rate} for rate in RATES[nodes]]
    machine = {"cpu": "a CPU", "memory_gib": 100, "kernel": "Linux", "load": 0}
    hosts = [f"{host}{n}" for n in range(nodes)]
    return {
        "batch": 8,
        "repeats": [{"run": run, "resume": {"restore_seconds": 0}} for run in runs],
        "hardware": {"machines": nodes, "cores": 8 * nodes, "hosts": hosts, **machine},
        "versions": VERSIONS | ({"mpi": mpi} if mpi else {}),
        "settings": settings,
        "time": "2030-01-01 00:00:00 UTC",
    }


def point_file(nodes):
    return Path(f"out/points/weak-direct-global-{nodes}.json")


def scale(*words):
    return launch(*words, program=BUILD / "bin/riffle-scale")


def report(**facts):
    Path("out/points").mkdir(parents=True)
    Path("out/plan.json").write_text(json.dumps({"plan": PLAN, "launch": {"launcher": "sbatch"}}))
    for nodes in RATES:
        point_file(nodes).write_text(json.dumps(point(nodes, **facts)))
    done = scale("report", "out")
    assert done.returncode == 0, done.stderr
    return Page()


class Page(HTMLParser):
    """The report as a browser takes it: its kinds of elements, and their texts."""

    def __init__(self):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(Path("out/report.html").read_text())
        self.results = json.loads(Path("out/results.json").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("href", "src")]

    def handle_data(self, text):
        self.texts.append(text)


def test_it_gives_medians_with_their_range():
    page = report()
    ends = "_lowest", "", "_highest"
    rows = page.results["points"]
    assert [rows[0]["tokens_per_second" + end] for end in ends] == [9e6, 10e6, 30e6]
    assert [rows[2]["efficiency" + end] for end in ends] == pytest.approx([0.25, 0.5, 0.6])
    assert {"80 (40 to 96)", "50 (25 to 60)"} <= set(page.texts) and not page.results["warnings"]


def heights(svg):
    """A function that reads a height off the plot's own labelled grid."""
    lines = [p.get("d") for p in svg.iterfind("{*}path") if p.get("stroke") == "#ddd"]
    labels = [t.text for t in svg.iterfind("{*}text") if t.get("text-anchor") == "end"]
    top, bottom = (float(re.search(r" (.*)H", lines[i])[1]) for i in (-1, 0))
    high, low = float(labels[-1]), float(labels[0])

    def value(y):
        share = (bottom - float(y)) / (bottom - top)
        return low * (high / low) ** share if low else high * share

    return value


@pytest.mark.parametrize(
    ("name", "ideal", "medians", "last_range"),
    [
        ("tokens_per_second", [10, 40, 160], [10, 32, 80], [40, 96]),
        ("efficiency", [100, 100, 100], [100, 80, 50], [25, 60]),
    ],
)
def test_a_plots_file_shows_the_ideal_the_medians_and_the_range(name, ideal, medians, last_range):
    report()
    svg = ElementTree.parse(f"out/plots/weak-{name}.svg").getroot()
    value = heights(svg)
    drawn = {}
    for line in svg.iterfind("{*}polyline"):  # those of the legend come last
        points = [value(pair.split(",")[1]) for pair in line.get("points").split()]
        drawn.setdefault(line.find("{*}title").text, points)
    assert drawn["ideal scaling"] == pytest.approx(ideal, rel=0.01)
    assert drawn["direct, global"] == pytest.approx(medians, rel=0.01)
    bar = [path.get("d") for path in svg.iterfind("{*}path[@class='spread']")][2]
    ends = re.match(r"M\S+ (\S+?)V(\S+?)M", bar).groups()
    assert [value(y) for y in ends] == pytest.approx(last_range, rel=0.01)


def test_every_plot_is_in_the_page_and_in_a_file():
    page = report()
    files = sorted(str(path.relative_to("out")) for path in Path("out/plots").iterdir())
    assert sorted(page.links) == files and len(files) == 10
    for name in files:
        assert Path("out", name).read_text() in Path("out/report.html").read_text()


def test_it_names_the_versions_and_the_settings():
    page = report()
    assert {"7.1", "Some MPI 9", "1.99.0", "neon", "seq_len: 8", "web"} <= set(page.texts)
    assert "node0, node1, node2, node3" in page.texts
    # The folder refuses any flag that differs from its plan. With all points there, nothing runs.
    (command,) = [text for text in page.texts if text.startswith("riffle-scale sweep FOLDER")]
    flags = shlex.split(command.replace("\\\n", ""))[3:]
    assert {"--nodes=1,4,16", "--set=seq_len=64", "--repeats=3"} < set(flags)
    assert "/work/train.yaml: no such file" in scale("sweep", "out", *flags).stderr


@pytest.mark.parametrize(
    ("corpus_gib", "warning"),
    [
        (100, "The corpus (100 GiB) fits in the page cache of one machine (100 GiB"),
        (101, "From 4 nodes on, the corpus (101 GiB) fits in the page caches"),
        (1600, "From 16 nodes on, the corpus (1.56 TiB) fits in the page caches"),
        (1601, None),
    ],
)
def test_it_warns_where_the_corpus_fits_in_memory(corpus_gib, warning):
    page = report(corpus=corpus_gib * GIB)
    found = [text for text in page.texts if "page cache" in text]
    assert found == page.results["warnings"]
    assert [text[: len(warning or "")] for text in found] == ([warning] if warning else [])


def test_it_warns_of_a_change_in_mid_sweep_and_shows_both():
    report()
    point_file(16).write_text(json.dumps(point(16, settings="seq_len: 9", mpi="Other MPI")))
    assert "not all measured with the same software" in scale("report", "out").stderr
    page = Page()
    assert {"Some MPI 9", "Other MPI", "seq_len: 8", "seq_len: 9"} <= set(page.texts)
    assert len(page.results["warnings"]) == 2


def test_names_stay_text():
    usual = report().tags
    shutil.rmtree("out")
    name = "</td></pre><i>é &amp; \"a\" 'b' <!--"
    page = report(name=name, host=name, settings=name, mpi=name)
    assert page.tags == usual and page.texts.count(name) == 3 and f"{name}0" in page.texts


def test_a_point_that_is_not_ours_is_named():
    report()
    point_file(4).write_text('{"run": {}}')
    done = scale("report", "out")
    assert done.returncode == 1 and f"{point_file(4)} is damaged, or from an older" in done.stderr
