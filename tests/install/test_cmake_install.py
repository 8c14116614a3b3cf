"""`cmake --install` gives all that a program needs."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from programs import BUILD, ROOT, attempt, run

HERE = Path(__file__).parent
COMPILERS = {"C": ["cc", "-x", "c", "-std=c11"], "CXX": ["c++", "-x", "c++", "-std=c++11"]}


def copy_of_the_checkout(folder):
    files = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in files.split("\0")[:-1]:
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed from sources and a build tree that are gone, and then moved."""
    folder = tmp_path_factory.mktemp("install")
    sources = copy_of_the_checkout(folder / "sources")
    # The quickest build, since only its packaging is of interest.
    quick = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CUDA_ARCHITECTURES=80-virtual"]
    run("cmake", "-S", sources, "-B", sources / "build", "-DCMAKE_INSTALL_LIBDIR=lib", *quick)
    targets = ["riffle", "riffle_static", "riffle_command", "riffle_manual"]
    run("cmake", "--build", sources / "build", "-j", os.cpu_count(), "--target", *targets)
    run("cmake", "--install", sources / "build", "--prefix", folder / "first")
    shutil.rmtree(sources)
    return (folder / "first").rename(folder / "moved")


def check(program, library):
    np.arange(100, 200, dtype="<u2").tofile("tokens.bin")
    Path("job.yaml").write_text(
        "{seq_len: 4, shuffle: none, sources: [{path: tokens.bin, dtype: uint16}]}"
    )
    assert run(program, "job.yaml").split() == ["100", "101", "102", "103"]
    needed = re.findall(r"NEEDED.*\[(libriffle.*)\]", run("readelf", "-d", program))
    assert needed == (["libriffle.so.0"] if library == "shared" else [])


@pytest.mark.parametrize("language", COMPILERS)
def test_a_program_builds_with_cmake(prefix, language):
    run("cmake", "-S", HERE, "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLANGUAGE={language}")
    run("cmake", "--build", "b")
    for library in "shared", "static":
        check(f"b/{library}", library)


@pytest.mark.parametrize("language", COMPILERS)
@pytest.mark.parametrize("library", ["shared", "static"])
def test_a_program_builds_with_pkg_config(prefix, language, library):
    static = ["--static"] if library == "static" else []
    found = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", *static, "riffle", env=found)
    if static:
        flags = flags.replace("-lriffle", "-l:libriffle.a")
    source = [*COMPILERS[language], "-Wall", "-Wpedantic", "-Werror", HERE / "trainer.c"]
    run(*source, "-x", "none", *shlex.split(flags), "-o", "program")
    check("./program", library)


def documented(start):
    """The indented block of docs/install.md that begins so."""
    page = (ROOT / "docs/install.md").read_text()
    return re.search(rf"^    {re.escape(start)}.*\n(    .*\n)*", page, re.MULTILINE)[0]


def shell(prefix, script):
    """Runs it as a user who has installed Riffle in ~/riffle, and has nothing of it set up."""
    if not Path("riffle").exists():
        Path("riffle").symlink_to(prefix)
    unset = dict.fromkeys(["LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "MANPATH", "MODULEPATH"])
    path = ":".join(p for p in os.get_exec_path() if not Path(p, "riffle").exists())
    return attempt("bash", "-ec", script, env={"HOME": Path.cwd(), "PATH": path, **unset})


# What a site's login scripts do.
MODULE = 'module() { eval "$(modulecmd bash "$@")"; }\n'


def test_the_documented_pkg_config_lines_give_programs_that_start(prefix):
    shutil.copy(HERE / "trainer.c", ".")
    done = shell(prefix, documented("export PKG_CONFIG_PATH"))
    assert done.returncode == 0, done.stderr
    check("./trainer", "shared")
    check("./trainer-static", "static")


def test_the_module_finds_the_command_its_pages_and_the_examples_build(prefix):
    script = MODULE + "export MANPATH=/usr/share/man\n" + documented("module use")
    script += documented('cmake -S "$RIFFLE_ROOT') + 'echo "$MANPATH"\n'
    script += "pkg-config --variable=pcfiledir riffle; command -v riffle\n"
    script += f"riffle pack text.h5 {ROOT}/LICENSE >/dev/null\n"
    script += "module unload riffle; command -v riffle || echo gone"
    done = shell(prefix, script)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-4:] == [
        f"{prefix}/share/man:/usr/share/man",
        f"{prefix}/lib/pkgconfig",
        f"{prefix}/bin/riffle",
        "gone",
    ]
    Path("job.yaml").write_text("{seq_len: 8, batch: 6, sources: [{path: text.h5}]}")
    trained = run("examples/example_trainer", "job.yaml", "installed", 50)
    assert trained == run(BUILD / "bin/example_trainer", "job.yaml", "built", 50) != ""
    assert Path("examples/parallel/example_parallel").exists()
    for made in (
        "man/man1/riffle-run.1",
        "man/man5/riffle-settings.5",
        "bash-completion/completions/riffle",
        "zsh/site-functions/_riffle",
        "riffle/examples/python/ddp.py",
    ):
        assert (prefix / "share" / made).stat().st_size > 0


def test_the_modulefile_may_be_linked_and_a_copy_says_what_to_do(prefix):
    (modulefile,) = prefix.glob("share/modulefiles/riffle/*")
    Path("site/riffle").mkdir(parents=True)
    Path("site/riffle/linked").symlink_to(modulefile)
    shutil.copy(modulefile, "site/riffle/copied")
    load = (
        MODULE + 'module use ~/site; module load riffle/NAME; echo "${MANPATH-unset} $RIFFLE_ROOT"'
    )
    assert shell(prefix, load.replace("NAME", "linked")).stdout == f"unset {prefix}\n"
    done = shell(prefix, load.replace("NAME", "copied"))
    assert done.returncode != 0 and "Link to this modulefile" in done.stderr


def test_every_header_is_installed_and_stands_alone(prefix):
    headers = sorted(path.name for path in ROOT.glob("[br]*/include/*.h"))
    assert sorted(os.listdir(prefix / "include")) == headers and "riffle_mpi.h" in headers
    for header in headers:
        compiler = "mpicc" if "mpi" in header else "cc"
        run(compiler, "-fsyntax-only", "-Wall", "-Werror", "-x", "c", prefix / "include" / header)


def test_the_command_and_the_library_have_the_builds_version(prefix):
    version = run(BUILD / "bin/riffle", "--version").split()[1]
    assert run(prefix / "bin/riffle", "--version").split()[1] == version
    assert (prefix / "lib/libriffle.so").resolve().name == f"libriffle.so.{version}"
    assert run("pkg-config", "--modversion", prefix / "lib/pkgconfig/riffle.pc").strip() == version
