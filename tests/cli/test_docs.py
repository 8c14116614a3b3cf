"""The manual's commands work, and it keeps up with the product."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from driver import BUILD, ROOT, launch, riffle, settings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_COMMANDS = [page for page in PAGES if "```sh\n" in page.read_text()]
ON_PATH = {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_commands(page):
    for name in "README.md", "LICENSE", "docs", "runtime", "base":
        os.symlink(ROOT / name, name)
    os.symlink(BUILD, "build")
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    done = launch("-euc", script, program="bash", env=ON_PATH)
    assert done.returncode == 0, done.stderr


def test_demo():
    done = launch(program=ROOT / "docs/examples/demo.sh", env=ON_PATH)
    assert done.returncode == 0, done.stderr
    assert "are the very stream" in done.stdout


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_links_to_sections_name_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)\)", page.read_text()):
            text = (page.parent / (target or page.name)).read_text()
            headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
            assert anchor in anchors, f"{page.name}: {target}#{anchor}"


def test_every_setting_is_on_its_page_with_its_default():
    page = (ROOT / "docs/settings.md").read_text()
    listed = launch("run", "--help").stdout.split("Settings:")[1].split("Settings of the layout")[0]
    keys = re.findall(r"^  (\w+) .*?(?:\(default: (.*)\))?$", listed, re.MULTILINE)
    assert len(keys) > 25
    for key, default in keys:
        assert re.search(rf"^\| `{key}` \| `?{default}", page, re.MULTILINE), key


def test_the_library_exports_its_headers_functions_and_nothing_else():
    headers = "".join(path.read_text() for path in ROOT.glob("runtime/include/*.h"))
    declared = set(re.findall(r"^RIFFLE_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libriffle.so"])
    exported = set(re.findall(r" [^A] (\w+)", symbols.decode()))
    assert exported == declared and "riffle_next" in declared


def test_the_example_trainer_learns_and_resumes_at_another_size():
    riffle("pack", "text.h5", ROOT / "LICENSE")

    def losses(folder, steps, ranks):
        job = settings("text.h5", seq_len=8, batch=6 // ranks)
        done = launch(job, folder, steps, ranks=ranks, program=BUILD / "bin/example_trainer")
        assert done.returncode == 0, done.stderr
        return [float(line.split()[-1]) for line in done.stdout.splitlines()]

    whole = losses("a", 300, ranks=1)
    assert whole[-1] < 0.9 * whole[0]
    assert losses("b", 100, ranks=3) + losses("b", 300, ranks=2) == pytest.approx(whole, abs=2e-4)
    assert Path("a/model.bin").read_bytes() == Path("b/model.bin").read_bytes()
