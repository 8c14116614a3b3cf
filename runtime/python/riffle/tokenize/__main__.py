"""The command line. Exit status: 0 done, 1 failed, 2 bad usage, 130 interrupted."""

import argparse
import json
import sys
from pathlib import Path

from ..errors import Error, UsageError

DESCRIPTION = """\
Tokenizes documents into a folder of native shards, which a source's `path` can name.

An input is a file, a folder or a quoted glob. Files are JSONL or text, also as .gz or .zst, or
Parquet or Arrow. A field that holds lists of ids is taken as it is, with its labels or mask. Chats
go through the tokenizer's chat template, and the assistant's turns are the labels. Document N is
record N. After an interruption, the same command goes on from the last whole shard."""

EXAMPLES = """\
examples:
  python -m riffle.tokenize web/ 'crawl/*.jsonl.zst' --tokenizer openai-community/gpt2
  python -m riffle.tokenize code/ tokenized.parquet --field input_ids --eos 50256
  python -m riffle.tokenize sft/ chats.jsonl --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct"""


def positive(text: str) -> int:
    number = float(text)  # allows 1e9
    if not (1 <= number < 2**53 and number.is_integer()):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number of 1 or more")
    return int(number)


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m riffle.tokenize",
        description=DESCRIPTION,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("output", metavar="OUT", type=Path, help="a new or empty folder, but see --append")
    add("inputs", metavar="INPUT", nargs="+")
    add("--tokenizer", metavar="NAME", help="a Hugging Face model, a folder or a tokenizer.json")
    add("--eos", help="the token or id that ends each document, or `none` (the tokenizer's)")
    add("--field", help="the key or column to take (`text`, `input_ids` or `messages`)")
    add("--format", choices=["jsonl", "text", "parquet", "arrow"], help="(by the file's name)")
    splits = ["file", "paragraph", "line", "batch"]
    add(
        "--split", choices=splits, default="file", help="a document of text, or of Arrow ids (file)"
    )
    add("--chat-template", metavar="FILE", type=Path, help="a Jinja template (the tokenizer's)")
    for flag, meaning in [
        ("--mask", "a field that is a loss mask or labels, beside the usual ones"),
        ("--ignore", "a field to pass over, though it looks like a mask"),
    ]:
        add(flag, metavar="FIELD", action="append", default=[], help=f"{meaning}; may be repeated")
    for flag, meaning in [
        ("--append", "add shards to a folder that this tool wrote, for the inputs that it lacks"),
        ("--shifted", "labels and masks stand one place before their token"),
        ("--allow-unmasked", "train on all of a record that lacks the mask that others have"),
        ("--allow-special", "text that spells a special token becomes that token"),
        ("--join-splits", "take a folder or glob that has several splits, such as train and test"),
        ("--skip-bad", "count a bad record, and write an empty document for it"),
    ]:
        add(flag, action="store_true", help=meaning)
    add("--shard-tokens", metavar="N", type=positive, default=2**28, help="tokens a shard (2^28)")
    add("--jobs", metavar="N", type=positive, help="threads that tokenize (one a core)")
    add("--json", action="store_true", help="print the result as one JSON object")
    return parser.parse_intermixed_args(words)


def main(words: list[str] | None = None) -> int:
    options = parse(words)
    try:
        from .conversion import Conversion

        conversion = Conversion(options)
        totals = conversion.run()
    except ModuleNotFoundError as missing:
        print(f"riffle: {missing}; pip install 'riffle-loader[tokenize]'", file=sys.stderr)
        return 1
    except (Error, OSError) as error:
        print(f"riffle: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("riffle: interrupted; run the same command to go on", file=sys.stderr)
        return 130
    if options.json:
        print(json.dumps(totals))
    else:
        print("# " + "; ".join(f"{key}: {n:,}" for key, n in totals.items() if key != "eos"))
        print(f"sources:\n  - {json.dumps(conversion.source(), ensure_ascii=False)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
