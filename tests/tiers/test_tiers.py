"""`./dev test quick` and `./dev test slow` together run every test, and none of them twice."""

import json
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import pytest
from programs import BUILD, ROOT, attempt, run


def listed(*words):
    return [shlex.split(line) for line in run(ROOT / "dev", "test", "--list", *words).splitlines()]


def arguments_of(prefix):
    """The rest of each command of CI that begins so."""
    start = prefix.split()
    return [
        words[len(start) :] for words in listed() + listed("slow") if words[: len(start)] == start
    ]


def ctest_names(*flags, build=BUILD):
    shown = json.loads(run("ctest", "--test-dir", build, "--show-only=json-v1", *flags))
    return [test["name"] for test in shown["tests"]]


def pytest_names(*arguments):
    printed = run(sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments, cwd=ROOT)
    return [line for line in printed.splitlines() if "::" in line]


def test_all_is_the_quick_tier_and_then_the_slow_one():
    assert listed("all") == listed() + listed("slow")
    assert listed("c") == listed("quick", "c") + listed("slow", "c") != listed("all")
    assert attempt(ROOT / "dev", "test", "--list", "quick", "asan").returncode == 2


def test_only_the_slow_tier_installs_torch():
    def installs(*tier):
        return "".join((ROOT / words[-1]).read_text() for words in listed(*tier) if "pip" in words)

    assert "torch" in installs("slow") and not re.search("torch|accelerate|-r ", installs())


def test_every_python_file_of_tests_is_in_a_folder_that_runs():
    folders = {ROOT / word for words in arguments_of("RIFFLE_BUILD=build pytest") for word in words}
    files = list(ROOT.glob("tests/**/test_*.py"))
    assert files and [path for path in files if not folders & set(path.parents)] == []


def test_every_c_file_of_tests_is_compiled():
    compiled = {
        entry["file"] for entry in json.loads((BUILD / "compile_commands.json").read_text())
    }
    left_out = [
        path
        for path in ROOT.glob("tests/**/*.c")
        if re.search(r"^(Test|RANKS_TEST)\(", path.read_text(), re.M) and str(path) not in compiled
    ]
    if not (BUILD / "bin/riffle_on_double").exists():
        left_out = [path for path in left_out if 'LABELS("cuda' not in path.read_text()]
    assert left_out == []


@pytest.mark.slow
def test_every_c_file_of_tests_also_compiles_without_criterion():
    """`./dev matrix` runs them all so under an emulator, and nothing else would notice."""
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if re.search(r"/tests/(unit|api|mpi)/test_\w+\.c$", entry["file"]):
            words = shlex.split(entry["command"])
            stand_in = ["-fsyntax-only", "-Werror=implicit", f"-I{ROOT}/tests/support/in_process"]
            run(*words[: words.index("-o")], *stand_in, entry["file"])


def test_every_test_that_criterion_knows_is_in_one_tier():
    """CMake finds tests in the source by a pattern. The programs know what is really there."""
    known = set()
    for program in "unit_tests", "api_tests", "allocation_tests", "mpi_tests":
        for line in run(BUILD / "bin" / program, "--list").splitlines():
            if head := re.match(r"(\w+): \d+ test", line):
                suite = head[1]
            else:
                known.add(f"{suite}/{line.split()[1]}")
    if not (BUILD / "bin/real_nccl").exists():
        pytest.skip("built without CUDA or NCCL, so the tests that need them have no entry")
    in_tiers = [
        name for flags in arguments_of("ctest --test-dir build") for name in ctest_names(*flags)
    ]
    assert sorted(in_tiers) == sorted(ctest_names())
    assert len(known) > 100 and known - {name.split(":")[0] for name in in_tiers} == set()


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["cli", "python", "install", "slurm"])
def test_the_marks_put_every_python_test_in_one_tier(folder):
    path = f"tests/{folder}"
    commands = [words for words in arguments_of("RIFFLE_BUILD=build pytest") if path in words]
    in_tiers = Counter(name for words in commands for name in pytest_names(*words))
    if folder == "install":
        in_tiers.update(pytest_names(path, "-m", "matrix"))
    assert in_tiers and in_tiers == Counter(pytest_names(path))


def configure(source):
    """Runs tests/register.cmake on one file of tests."""
    Path("test_it.c").write_text(f"\n{source} {{}}\n")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(it NONE)
        enable_testing()
        set(MPIEXEC_EXECUTABLE true)
        add_executable(it IMPORTED)
        set_target_properties(it PROPERTIES IMPORTED_LOCATION /bin/true)
        function(target_sources)
        endfunction()
        include({ROOT}/tests/register.cmake)
        add_test_file(it test_it.c)""")
    return attempt("cmake", "-S", ".", "-B", "b")


def test_an_mpi_test_gets_an_entry_for_each_run_and_is_slow_on_more_than_4_ranks():
    done = configure('RANKS_TEST(a, b, "ranks=4,5 level=single", "ranks=2 io=romio x=y threads")')
    assert done.returncode == 0, done.stderr
    quick = ["a/b:4:ompio:single:", "a/b:2:romio:multiple:x=y"]
    assert ctest_names("-LE", "slow", build="b") == quick
    assert ctest_names("-L", "slow", build="b") == ["a/b:5:ompio:single:"]
    assert ctest_names("-L", "threads", build="b") == quick[1:]


@pytest.mark.parametrize(
    "source, message",
    [
        ("RANKS_TEST(a, b)", "a/b: say on how many ranks"),
        ('RANKS_TEST(a, b, "threads")', "a/b: say on how many ranks"),
        ('Test(a, b, LABELS("thraeds"))', "`thraeds` is no label"),
    ],
)
def test_a_test_that_would_not_run_as_meant_is_refused(source, message):
    done = configure(source)
    assert done.returncode != 0 and message in done.stderr
