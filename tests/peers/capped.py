"""Takes each loader through one pass over the corpus, on storage that caps requests."""

import shutil

import machine
import storage
from comparison import in_turns, opened
from machine import Failure, say, summary

SLOW_PASS = 15.0  # seconds; a pass that takes longer is not repeated
GRACE = 60.0  # seconds that a pass may hang beyond its limit


def one_pass(loader, way, limit):
    """With an empty local cache. If it takes over `limit` seconds, the result says only that."""
    folder, cache = loader.folder(way), loader.options.scratch / "local-cache"
    machine.read_through(folder)  # so that only the simulation delays a read
    with storage.capped(loader.options, folder, way.get("page_cache", False)) as (server, counts):
        result = loader.run("one_pass", way, limit + GRACE, cache, server=server, seconds=limit)
    shutil.rmtree(cache, ignore_errors=True)
    if "over" in result:
        return result
    if counts["bytes"] < 0.9 * 2 * loader.options.tokens:
        raise Failure(f"{loader.name} read only {counts['bytes']} bytes from the capped storage")
    return {**result, "requests": counts["opens"] + counts["reads"], "bytes": counts["bytes"]}


def search(loader):
    """The best way and its pass. A way is given up once it has taken longer than the best."""
    best, limit, tried = None, loader.options.pass_cap, []
    for way in loader.ways["capped"]:
        result = one_pass(loader, way, limit)
        tried.append((way, result))
        if "over" not in result:
            best, limit = (way, result), result["seconds"]
    loader.results["tried"] = tried
    return best or tried[0]


def compare(options):
    with opened(options, options.loaders) as loaders:
        best = {}
        for loader in loaders:
            say(f"Choosing the settings of {loader.results['title']} on capped storage")
            loader.store("capped")
            best[loader] = search(loader)

        def repeat(loader, _):
            way, first = best[loader]
            is_quick = first.get("seconds", SLOW_PASS) < SLOW_PASS
            return one_pass(loader, way, options.pass_cap) if is_quick else None

        say("Repeating the quick passes")
        for loader, runs in in_turns(loaders, options.slow_repeats - 1, repeat):
            way, first = best[loader]
            loader.results["way"] = way
            if "over" in first:
                loader.results["over"] = first["over"]
                continue
            runs = [run for run in [first, *runs] if "over" not in run]
            loader.results.update(
                runs=[run["rate"] for run in runs],
                tokens_per_second=summary(run["rate"] for run in runs),
                requests=summary(run["requests"] for run in runs),
                bytes_read=summary(run["bytes"] for run in runs),
                shuffle_quality=first["quality"],
            )
    return {loader.name: loader.results for loader in loaders}
