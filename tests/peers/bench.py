"""Measures Riffle beside other loaders, and beside fio and cp."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import capped
import comparison
import corpus
import plot
import report
import targets
from loaders import TITLES
from machine import Failure, say

ROOT = Path(__file__).resolve().parents[2]
PARTS = {
    "loaders": comparison.compare,
    "capped": capped.compare,
    "cold": targets.cold,
    "pack": targets.pack,
    "idle": targets.idle,
}


def positive(kind):
    def number(text):
        if not 0 < kind(text) < float("inf"):
            raise ValueError(text)
        return kind(text)

    number.__name__ = f"positive {kind.__name__}"
    return number


def token_count(text):
    if not 1e6 <= float(text) <= 1e12:
        raise argparse.ArgumentTypeError("must be from 1e6 to 1e12")
    return int(float(text))


def folder(text):
    return Path(text).resolve()


def parse():
    parser = argparse.ArgumentParser(prog="./dev bench peers", description=__doc__)
    add, count = parser.add_argument, positive(int)
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--data", type=folder, default=ROOT / "build/peers/data", help="keeps the corpus")
    add("--out", type=folder, default=ROOT / "build/peers/results", help="gets the results")
    add("--build", type=folder, default=ROOT / "build", help="the build of Riffle to measure")
    add("--mib", type=count, default=1024, help="size of the corpus (default: 1024)")
    add("--seconds", type=positive(float), default=0.6, help="of a warm run (default: 0.6)")
    add("--repeats", type=count, default=5, help="of each run, but 3 of slow ones (default: 5)")
    add("--loaders", nargs="+", choices=TITLES, default=list(TITLES), help="(default: all)")
    sizes = [10**9, 10**10, 10**11]
    add("--sizes", nargs="+", type=token_count, default=sizes, help="for the first batch")
    add("--cap", type=positive(float), default=20, help="seconds for a first batch (default: 20)")
    add("--pass-cap", type=positive(float), default=120, help="the same for a pass (default: 120)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of Riffle's")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}; there are {', '.join(PARTS)}")
    options.tokens = options.mib * 2**19
    if not 4 <= options.mib <= corpus.TOKENS_MAX // 2**19:
        parser.error(f"--mib must be from 4 to {corpus.TOKENS_MAX // 2**19}")
    options.data /= f"{options.mib}-mib"
    options.slow_repeats = min(options.repeats, 3)
    return options


def write(results, out):
    (out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (out / "results.md").write_text(report.markdown(results))
    if results.keys() & {"loaders", "capped"}:
        (out / "peers.svg").write_text(plot.svg(results))


def main():
    options = parse()
    options.data.mkdir(parents=True, exist_ok=True)
    options.out.mkdir(parents=True, exist_ok=True)
    sys.path.append(str(ROOT / "runtime/python"))
    results = {"mib": options.mib, "cores": len(os.sched_getaffinity(0)), "set": options.set}
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.data) as scratch:
        options.scratch = Path(scratch)
        for part in options.parts or PARTS:
            say(f"Measuring: {part}")
            results[part] = PARTS[part](options)
            write(results, options.out)
    print(report.markdown(results), end="")
    say(f"The results are in {options.out}")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"bench peers: {failure}")
