"""The tutorial's commands and code run as written, and do what its text says."""

import os
import re
import sys
from pathlib import Path

import pytest
from programs import BUILD, ROOT, run

PAGE = (ROOT / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)
SHOWN = "".join(text for language, text in BLOCKS if language == "text")
STEP = re.compile(r"^step (\d+): (\d+) samples, loss (\S+)$", re.MULTILINE)
REPORTS_OF_A_RUN = 7  # steps 1, 10, 20, ... 60

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tutorial")]


def as_shell(language, text):
    """A block that is neither a command nor output is a file, which its first line names."""
    if language == "bash":
        return text
    if language == "text":
        return ""
    name = text.splitlines()[0].removeprefix("# ")
    return f"cat > {name} <<'END_OF_FILE'\n{text}END_OF_FILE\n"


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    (checkout / "LICENSE").symlink_to(ROOT / "LICENSE")
    path = f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    on_loopback = {"PET_LOCAL_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    script = "".join(as_shell(*block) for block in BLOCKS)
    return run("bash", "-euc", script, cwd=checkout, env={"PATH": path, **on_loopback})


def reports(text):
    return [(int(step), int(samples), float(loss)) for step, samples, loss in STEP.findall(text)]


def assert_same_reports(found, expected, tolerance):
    assert [report[:2] for report in found] == [report[:2] for report in expected]
    losses = [report[2] for report in expected]
    assert [report[2] for report in found] == pytest.approx(losses, abs=tolerance)


def test_the_model_learns(printed):
    losses = [loss for _, _, loss in reports(printed)[:REPORTS_OF_A_RUN]]
    assert losses[0] == pytest.approx(10.8, abs=0.2)  # ln(50257), the loss of a uniform guess
    assert max(losses[-3:]) < losses[0] / 2


def test_the_resumed_run_equals_the_uninterrupted_one(printed):
    reference, resumed = reports(printed)[:REPORTS_OF_A_RUN], reports(printed)[REPORTS_OF_A_RUN:]
    assert [step for step, _, _ in reference] == [1, 10, 20, 30, 40, 50, 60]
    assert resumed[:5] == reference[:5]  # resumed on one process: the same arithmetic
    assert_same_reports(resumed[5:], reference[5:], tolerance=1e-3)  # on two: up to rounding


def test_the_page_shows_what_its_commands_print(printed):
    assert_same_reports(reports(printed), reports(SHOWN), tolerance=0.02)
    other_lines = {line for line in SHOWN.splitlines() if not STEP.match(line)}
    assert other_lines and other_lines <= set(printed.splitlines())
