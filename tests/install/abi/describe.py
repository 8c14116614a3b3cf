"""Describes the C ABI, from what the compiler makes of the public headers.

Run as a program, it adds what is new to stored.json. It refuses if the ABI is broken.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

STORED = Path(__file__).with_name("stored.json")
ROOT = Path(__file__).resolve().parents[3]
HEADER_FOLDERS = [ROOT / "runtime/include", ROOT / "base/include"]

# The library allocates these one by one, so they may grow though they do not begin with `size`.
MADE_BY_THE_LIBRARY = {"riffle_hits", "riffle_piece", "riffle_row", "riffle_sample"}
MADE_BY_THE_LIBRARY |= {"riffle_forecast", "riffle_source_forecast"}


def value(entry, attribute, default=None):
    found = entry.attributes.get(f"DW_AT_{attribute}")
    found = found.value if found else default
    return found.decode() if isinstance(found, bytes) else found


def type_of(entry):
    """Spelled from the inside out, and without `const`, which no binary depends on."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if kind.tag == "DW_TAG_const_type":
        return type_of(kind)
    if kind.tag == "DW_TAG_pointer_type":
        return type_of(kind) + "*"
    if kind.tag == "DW_TAG_array_type":
        bounds = next(kind.iter_children())
        return f"{type_of(kind)}[{value(bounds, 'count') or value(bounds, 'upper_bound') + 1}]"
    if kind.tag == "DW_TAG_subroutine_type":
        return f"{type_of(kind)}({', '.join(map(type_of, kind.iter_children()))})"
    return value(kind, "name")


def facts_in(entry):
    name, children = value(entry, "name", ""), list(entry.iter_children())
    if entry.tag == "DW_TAG_enumeration_type" and name.startswith("riffle_"):
        return {f"constant {value(item, 'name')}": value(item, "const_value") for item in children}
    if entry.tag == "DW_TAG_variable" and name.startswith("type_of_"):
        return {f"function {name.removeprefix('type_of_')}": type_of(entry).removesuffix("*")}
    if entry.tag == "DW_TAG_typedef" and name.startswith("riffle_") and type_of(entry) != name:
        return {f"type {name}": type_of(entry)}
    if entry.tag != "DW_TAG_structure_type" or not name.startswith("riffle_") or not children:
        return {}
    return {f"size {name}": value(entry, "byte_size")} | {
        f"field {name}.{value(item, 'name')}": [value(item, "data_member_location"), type_of(item)]
        for item in children
    }


def exported_by(library):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return dict(re.findall(r" T (\w+)@@(\S+)", symbols))


def describe(library, folders=HEADER_FOLDERS):
    headers = sorted(path for folder in folders for path in folder.glob("*.h"))
    text = "".join(path.read_text() for path in headers)
    source = "".join(f"#include <{path.name}>\n" for path in headers)
    for name in re.findall(r"^RIFFLE_API [^(]*?(\w+)\(", text, re.MULTILINE):
        source += f"__typeof__({name}) *type_of_{name};\n"
    facts = {f"symbol {name}": version for name, version in exported_by(library).items()}
    for name, number in re.findall(r"^#define (RIFFLE_\w+) ([-(\dU].*)", text, re.MULTILINE):
        facts[f"constant {name}"] = number.split("/*")[0].strip()
    with tempfile.NamedTemporaryFile(suffix=".so") as probe:
        flags = ["-g", "-fno-eliminate-unused-debug-types", *(f"-I{folder}" for folder in folders)]
        compiler = ["mpicc", "-shared", *flags, "-o", probe.name, "-x", "c", "-"]
        subprocess.run(compiler, input=source, text=True, check=True)
        with open(probe.name, "rb") as file:
            for unit in ELFFile(file).get_dwarf_info().iter_CUs():
                for entry in unit.get_top_DIE().iter_children():
                    facts |= facts_in(entry)
    return facts


def may_grow(struct, stored):
    return struct in MADE_BY_THE_LIBRARY or stored.get(f"field {struct}.size") == [0, "size_t"]


def breaks(stored, now):
    """What a program that was built against `stored` would trip over."""
    found = []
    for fact, was in stored.items():
        kind, name = fact.split()
        has_grown = kind == "size" and may_grow(name, stored) and now.get(fact, 0) > was
        if now.get(fact) != was and not has_grown:
            found.append(f"{fact} was {was}, and is {now.get(fact, 'gone')}")
    for fact in now.keys() - stored.keys():
        kind, name = fact.split()
        if kind != "field" or (struct := name.split(".")[0]) in MADE_BY_THE_LIBRARY:
            continue
        # An old program leaves its padding unset, and its `size` would claim the new field.
        if now[fact][0] < stored.get(f"size {struct}", 0):
            found.append(f"{fact} is new, but lies inside the struct's old size")
    return found


def refresh(library):
    now = describe(library)
    if broken := breaks(json.loads(STORED.read_text()) if STORED.exists() else {}, now):
        sys.exit("\n".join(["The ABI is broken, so the list stays as it is:", *broken]))
    ordered = sorted(now.items(), key=lambda fact: fact[0].split()[1].split(".")[0].lower())
    lines = [f"{json.dumps(fact)}: {json.dumps(content)}" for fact, content in ordered]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    refresh(sys.argv[1])
