"""Programs that were built against an earlier Riffle keep working, and so does the package."""

import ctypes
import json
import re
import shutil
from pathlib import Path

import pytest
from describe import HEADER_FOLDERS, STORED, breaks, describe
from programs import BUILD, ROOT, attempt, run

import riffle
from riffle import _collectives, _library, _structs, changes, formats, trace, writer

LIBRARY = BUILD / "lib/libriffle.so"
FIRST_RELEASE = "8e37b1a"


@pytest.fixture(scope="module")
def abi():
    return describe(LIBRARY)


def test_nothing_in_the_stored_list_has_changed(abi):
    stored = json.loads(STORED.read_text())
    assert stored["field riffle_batch.labels"] == [24, "void*"]
    assert breaks(stored, abi) == []


def breaks_after(abi, old, new):
    for folder in HEADER_FOLDERS:
        shutil.copytree(folder, "include", dirs_exist_ok=True)
    (header,) = [path for path in Path("include").iterdir() if old in path.read_text()]
    header.write_text(header.read_text().replace(old, new, 1))
    return " ".join(breaks(abi, describe(LIBRARY, [Path("include")])))


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("void *labels;", "void *extra, *labels;", "riffle_batch.labels"),
        ("int32_t row_count;", "float row_count;", "riffle_batch.row_count"),
        ("int32_t max_seqlen;", "int32_t max_seqlen, in_padding;", "riffle_batch.in_padding"),
        ("char message[2040];", "char message[2040]; int more;", "size riffle_error"),
        ("RIFFLE_ERR_BUSY = 8", "RIFFLE_ERR_BUSY = 80", "RIFFLE_ERR_BUSY"),
        ("LABEL (-100)", "LABEL (-1)", "RIFFLE_IGNORE_LABEL"),
        ("uint64_t riffle_position(", "uint32_t riffle_position(", "function riffle_position"),
        ("(const char *message, ", "(int level, const char *message, ", "riffle_notice_handler"),
    ],
)
def test_a_break_in_a_header_is_found(abi, old, new, named):
    assert named in breaks_after(abi, old, new)


def test_a_lost_symbol_is_found(abi):
    Path("versions").write_text("RIFFLE_0.1 { global: *; };")
    Path("few.c").write_text("void riffle_next(void) {}")
    run("cc", "-shared", "few.c", "-Wl,--version-script=versions", "-o", "few.so")
    found = " ".join(breaks(abi, describe("few.so")))
    assert "symbol riffle_seek was" in found and "riffle_next" not in found


@pytest.mark.parametrize(
    "old, new",
    [
        ("} riffle_info;", "uint64_t more; } riffle_info;"),
        ("RIFFLE_INT32 = 1", "RIFFLE_INT32 = 1, RIFFLE_INT16 = 2"),
        ("RIFFLE_API void riffle_state_free", "RIFFLE_API int riffle_new(void);\nRIFFLE_API void "
         "riffle_state_free"),
    ],
)  # fmt: skip
def test_an_addition_passes(abi, old, new):
    assert breaks_after(abi, old, new) == ""


def passed_as(c_type):
    """A C type, or one of ctypes, as the machine sees it."""
    if not isinstance(c_type, str):
        if issubclass(c_type, ctypes.Array):
            return passed_as(c_type._type_), c_type._length_
        code = getattr(c_type, "_type_", None)
        return code if isinstance(code, str) and code not in "zP" else "pointer"
    if array := re.fullmatch(r"(\w+)\[(\d+)\]", c_type):
        return passed_as(array[1]), int(array[2])
    if c_type in ("riffle_status", "riffle_id_type", "riffle_token_type"):
        return passed_as(ctypes.c_int)
    if c_type.endswith("*") or c_type.startswith(("riffle_", "MPI_")):
        return "pointer"
    return passed_as(getattr(ctypes, "c_" + re.sub(r"(?<=\d)_t", "", c_type)))


MIRRORS = {
    "carry_over_cost": riffle.CarryOverCost,
    "collectives": _collectives.Collectives,
    "coordinates": riffle.Coordinates,
    "decision": riffle.Decision,
    "documents": writer.Documents,
    "file_info": formats.FileInfo,
    "forecast": riffle.Forecast,
    "hit": riffle.Hit,
    "hits": riffle.Hits,
    "info": riffle.Info,
    "piece": riffle.Piece,
    "query": trace.Query,
    "reader": formats.ReaderTable,
    "resume_forecast": riffle.ResumeForecast,
    "row": riffle.Row,
    "sample": riffle.Sample,
    "source_forecast": riffle.SourceForecast,
    "source_info": riffle.SourceInfo,
    "statistics": riffle.Statistics,
    "weight": changes.Weight,
    "writer_options": writer.WriterOptions,
    "written": riffle.Written,
}
STRUCTS = {f"riffle_{name}": _structs.struct_of(kind) for name, kind in MIRRORS.items()}
STRUCTS |= {"riffle_error": _library.Failure, "riffle_batch": _library.Batch}


def test_the_packages_structs_are_the_headers(abi):
    assert STRUCTS.keys() == {fact.split()[1] for fact in abi if fact.startswith("size ")}
    for name, struct in STRUCTS.items():
        in_python = {f: (getattr(struct, f).offset, passed_as(kind)) for f, kind in struct._fields_}
        in_c = {
            fact.split(".")[1]: (abi[fact][0], passed_as(abi[fact][1]))
            for fact in abi
            if fact.startswith(f"field {name}.")
        }
        assert in_python == in_c, name


def test_the_package_declares_every_function_as_the_header_does(abi):
    in_c = {fact.split()[1]: abi[fact] for fact in abi if fact.startswith("function ")}
    del in_c["riffle_config_add_source"]  # a dict of settings says the same
    assert in_c.keys() == _library.FALLIBLE.keys() | _library.OTHERS.keys()
    for name, signature in in_c.items():
        function = getattr(_library.lib, name)
        declared = [kind and passed_as(kind) for kind in (function.restype, *function.argtypes)]
        wanted = re.findall(r"[\w*]+", re.sub(r"\w+\([^()]*\)\*", "void*", signature))
        assert declared == [None if kind == "void" else passed_as(kind) for kind in wanted], name


def test_a_program_built_on_the_released_headers_runs():
    for name in "riffle.h", "riffle_files.h", "riffle_trace.h", "riffle_error.h":
        folder = "base" if name == "riffle_error.h" else "runtime"
        shown = attempt("git", "show", f"{FIRST_RELEASE}:{folder}/include/{name}", cwd=ROOT)
        if shown.returncode != 0:
            pytest.skip(f"this checkout lacks commit {FIRST_RELEASE}")
        Path(name).write_text(shown.stdout)
    source = Path(__file__).with_name("released_program.c")
    run("cc", "-I.", source, LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", "released")
    assert ctypes.sizeof(_library.Batch) > 104
    assert run("./released").splitlines() == [
        "written 6",
        "size 104 rows 1 last 103",
        "row_len 4 source web batches 1",
    ]
