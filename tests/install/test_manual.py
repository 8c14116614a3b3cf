"""The man pages have all that --help has, and real shells complete the command."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from programs import BUILD, attempt, run

RIFFLE = BUILD / "bin/riffle"
HANG_SECONDS = 600


def commands():
    return re.findall(r"^  (\w+)  ", run(RIFFLE, "--help"), re.MULTILINE)


def squeezed(text):
    return " ".join(text.replace("`", "").split())


def rendered(page):
    """As plain text. Bold and underlined letters come with backspaces."""
    return squeezed(re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=1000", page)))


def test_the_pages_have_every_line_of_the_help():
    run(RIFFLE, "manual", "man")
    names = commands()
    assert {"pack", "run", "manual"} < set(names)
    assert set(os.listdir("man/man1")) == {"riffle.1", *(f"riffle-{name}.1" for name in names)}
    overview, settings = rendered("man/man1/riffle.1"), rendered("man/man5/riffle-settings.5")
    for name in names:
        assert f"riffle-{name}(1)" in overview
        own, _, keys = run(RIFFLE, name, "--help").partition("\nSettings:\n")
        for text, page in (own, rendered(f"man/man1/riffle-{name}.1")), (keys, settings):
            for line in text.splitlines():
                if not re.match("Examples:|Flags:|Settings of", line):
                    assert squeezed(line.removeprefix("Usage:")) in page, name
    faults = attempt("mandoc", "-Tlint", "-Wwarning", *Path("man").glob("*/*")).stdout
    assert [line for line in faults.splitlines() if "missing date" not in line] == []


def test_a_build_in_a_job_step_starts_no_mpi():
    step = {"PMIX_RANK": 1, "SLURM_STEP_NUM_TASKS": 4, "OMPI_MCA_pml": "absent"}
    run(RIFFLE, "manual", "man", env=step)
    assert run(RIFFLE, "completion", "bash", env=step) == run(RIFFLE, "completion", "bash")


def test_bad_usage():
    Path("file").touch()
    for words, status, cause in [
        (["completion", "csh"], 2, "give bash or zsh"),
        (["manual"], 2, "usage: riffle manual DIR"),
        (["manual", ""], 2, "name is empty"),
        (["manual", "file"], 1, "file/man1"),
    ]:
        done = attempt(RIFFLE, *words)
        assert (done.returncode, done.stdout) == (status, "") and cause in done.stderr


class Shell:
    """An interactive shell on a terminal, in which `riffle` only records its arguments."""

    def __init__(self, command, setup):
        Path("setup").write_text(f'{setup}\nriffle() {{ echo "$*" >line; }}\nPS1="<$((6 * 7))>"\n')
        self.terminal, inner = pty.openpty()
        env = {"PATH": os.environ["PATH"], "HOME": os.getcwd(), "TERM": "xterm"}
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], inner)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], env=env, **ends)
        os.close(inner)
        self.enter("source ./setup")

    def enter(self, keys):
        """A shell may draw its prompt again while it completes, so a mark comes before the last."""
        os.write(self.terminal, f"{keys}; echo done$((6 * 7))\n".encode())
        seen = b""
        while not re.search(b"done42.*<42>", seen, re.DOTALL):
            assert select.select([self.terminal], [], [], HANG_SECONDS)[0], seen
            seen += os.read(self.terminal, 4096)

    def complete(self, typed):
        self.enter(f"riffle {typed}\t")
        return Path("line").read_text().strip().removesuffix("/")

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


ZSH = ["zsh", "-f", "-i"]
COMPINIT = "autoload compinit; compinit -u -D"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"source <('{RIFFLE}' completion bash)"),
    "zsh": (ZSH, f"{COMPINIT}; source <('{RIFFLE}' completion zsh)"),
    "zsh-fpath": (ZSH, f"'{RIFFLE}' completion zsh >_riffle; fpath=($PWD $fpath); {COMPINIT}"),
}


@pytest.fixture(params=SHELLS)
def shell(request):
    started = Shell(*SHELLS[request.param])
    yield started
    started.close()


def test_tab_completes(shell):
    Path("train.yaml").touch()
    Path("ck file").touch()
    Path("ckpt").mkdir()
    for typed, added in [
        ("ver", "ify"),
        ("--ver", "sion"),
        ("run tra", "in.yaml"),
        ("run train.yaml --save", "-every"),
        ("run train.yaml --digest --ckpt ck", "pt"),
        ("run train.yaml --control=tra", "in.yaml"),
        ("run train.yaml --samples tra", ""),
        ("run train.yaml --vocab", ""),  # another command's flag
        ("pack out.h5 a.bin tra", "in.yaml"),
        ("pack out.h5 --dtype uint3", "2"),
        ("pack out.h5 --bounds=st", "ored"),
        ("plan train.yaml --set window_", "blocks"),
        ("plan train.yaml --set batch=2 --set shuffle=bl", "ocks"),
        ("plan train.yaml --set=engine=di", "rect"),
        ("plan train.yaml --set sources.web.wei", "ght"),
        ("plan train.yaml --set sources.web.grows=t", "rue"),
        ("plan train.yaml --set layout.t", "p"),
        ("completion z", "sh"),
        ("manual ck", "pt"),
    ]:
        assert shell.complete(typed).removesuffix("=") == typed + added
    for name in commands():
        assert shell.complete(f"{name} --js") == f"{name} --json"
