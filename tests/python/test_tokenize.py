"""`python -m riffle.tokenize`: its inputs, its shards, and going on after an interruption."""

import fcntl
import functools
import gzip
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import BUILD, ROOT, run
from tokenizers import Tokenizer
from tokenizing import EOS, UMLAUT, documents_in, tokenize, words, write_records  # noqa: F401

import riffle
from riffle.tokenize import records
from riffle.tokenize.__main__ import main

TEXTS = ["w1 w2 w3", "w4\nw5", "wü w6 w7 w8"]
DOCUMENTS = [[1, 2, 3, EOS], [4, 5, EOS], [UMLAUT, 6, 7, 8, EOS]]
JSONL = "".join(json.dumps({"id": 1, "text": text}, ensure_ascii=False) + "\n" for text in TEXTS)

pytestmark = pytest.mark.usefixtures("words")


def arrow(writer, **columns):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    if writer is pq.write_table:
        writer(table, sink, row_group_size=2)
    else:
        with writer(sink, table.schema) as stream:
            stream.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


IDS = [[1, 2, 3], [4, 5, EOS], [UMLAUT, 6, 7, 8]]
PADDED = {
    "input_ids": [[0, 1, 2, 3], [4, 5, 0, 0], [UMLAUT, 6, 7, 8]],
    "attention_mask": [[0, 1, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]],
}
SAME = {
    "a.jsonl": JSONL.encode(),
    "A.JSONL": b"\xef\xbb\xbf" + JSONL.replace("\n", "\r\n\r\n").replace("text", "Text").encode(),
    "no-end.json": JSONL.strip().encode(),
    "joined.jsonl.gz": gzip.compress(JSONL[:20].encode()) + gzip.compress(JSONL[20:].encode()),
    "joined.jsonl.zst": zstd(JSONL[:20]) + zstd(JSONL[20:]),
    "a.txt": "\ufeff\r\n".encode() + "\n\n \n".join(TEXTS).replace("\n", "\r\n").encode(),
    "a.parquet": arrow(pq.write_table, other=[1, 2, 3], text=TEXTS),
    "a.arrow": arrow(pa.ipc.new_stream, text=pa.array(TEXTS, pa.large_string())),
    "a.feather": arrow(pa.ipc.new_file, text=pa.array(TEXTS).dictionary_encode()),
    "ids.parquet": arrow(pq.write_table, input_ids=pa.array(IDS, pa.list_(pa.uint8()))),
    "ids.arrow": arrow(pa.ipc.new_stream, input_ids=pa.array(IDS, pa.large_list(pa.int32()))),
    "ids.jsonl": "\n".join(json.dumps({"input_ids": ids}) for ids in IDS).encode(),
    "padded.parquet": arrow(pq.write_table, **PADDED),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_documents(name):
    Path(name).write_bytes(SAME[name])
    assert tokenize(name, "--split", "paragraph") == 0
    assert documents_in("out") == DOCUMENTS


def test_a_text_file_is_one_document_or_one_a_line():
    Path("a.txt").write_text("w1\n\nw2 w3\nw4\n")
    assert tokenize("a.txt", "--eos", "none") == 0
    assert documents_in("out") == [[1, 2, 3, 4]]
    assert main(["lines", "a.txt", "--tokenizer", "words/tokenizer.json", "--split", "line"]) == 0
    assert documents_in("lines") == [[1, EOS], [], [2, 3, EOS], [4, EOS]]


def test_arrow_with_a_record_batch_for_each_document(capsys):
    Path("a.arrow").write_bytes(arrow(pa.ipc.new_file, tokens=[1, 2, 3]))
    assert tokenize("a.arrow", "--field", "tokens") == 1
    assert "give --split batch" in capsys.readouterr().err
    assert tokenize("a.arrow", "--field", "tokens", "--split", "batch") == 0
    assert documents_in("out") == [[1, 2, EOS], [3, EOS]]


def test_ids_need_no_tokenizer(capsys):
    Path("a.parquet").write_bytes(arrow(pq.write_table, text=["a"], input_ids=[[70_000, 1]]))
    assert main(["out", "a.parquet", "--json"]) == 0
    totals = {"tokens": 2, "documents": 1, "shards": 1, "eos": None}
    printed = capsys.readouterr()
    assert json.loads(printed.out) == totals and "100%" in printed.err
    assert documents_in("out") == [[70_000, 1]]


def test_a_folder_is_read_in_natural_order_without_its_notes(capsys):
    Path("data/more").mkdir(parents=True)
    for name, word in ("10.jsonl", "w10"), ("9.jsonl", "w9"), ("more/1.jsonl", "w1"):
        Path("data", name).write_text(json.dumps({"text": word}))
    Path("data/README.md").write_text("w50")
    for _ in range(2):  # its own output is no input the second time
        assert main(["data/out", "data", "--tokenizer", "words", "--eos", "none"]) == 0
    assert documents_in("data/out") == [[9], [10], [1]]
    assert "left out, as not jsonl: data/README.md\n" in capsys.readouterr().err


GOOD = b'{"text": "w1"}\n\n'
BAD = [
    ("a.jsonl", GOOD + b'{"text": "w1', "a.jsonl:3: not JSON"),
    ("a.jsonl", GOOD + b'{"body": "w1"}', "a.jsonl:3: there is no field `text`"),
    ("a.jsonl", GOOD + b'{"text": null}', "a.jsonl:3: `text` is null"),
    ("a.jsonl", GOOD + b'{"text": "\\ud800"}', "a.jsonl:3: character 1 is not valid UTF-8"),
    ("a.jsonl", GOOD + b'{"text": [1, 2.5]}', "a.jsonl:3: `text` is [1, 2.5]"),
    ("a.jsonl", GOOD + b'{"text": [1, -2]}', "a.jsonl:3: "),
    ("a.jsonl", GOOD + b'{"text": [103]}', "a.jsonl:3: "),
    ("a.jsonl", GOOD + b"[" * 90, "a.jsonl:3: not JSON"),
    ("a.jsonl", GOOD + b'{"text": "' + b"w" * 100, "a.jsonl:3: the line has over 100"),
    ("a.json", b'[{"text": "w1"}]', "a.json:1: each line must be one object"),
    ("a.txt", b"w1\nw2 \xfc\n", "a.txt:2: character 4 is not valid UTF-8"),
    ("a.txt", "w1".encode("utf-16"), "a.txt:1: character 1 is not valid UTF-8"),
    ("a.txt", b"w1\n" * 50, "a.txt:1: the document has over 100 characters; give --split"),
    ("a.txt", b"", "hold no document"),
    ("a.jsonl.gz", gzip.compress(GOOD * 999)[:-20], "cannot be read on as gzip"),
    ("a.jsonl.zst", zstd(GOOD.decode() * 999)[:-3], "cannot be read on as zstd"),
    ("a.jsonl.zst", GOOD, "a.jsonl.zst: cannot be read on as zstd"),
    ("a.parquet", arrow(pq.write_table, text=["a", "b", None]), "a.parquet: row 3: `text` is null"),
    ("a.parquet", arrow(pq.write_table, input_ids=[[1], [2, None]]), "a.parquet: row 2: "),
    ("a.parquet", arrow(pq.write_table, body=["a"]), "(it has `body`); give --field"),
    ("a.parquet", GOOD, "a.parquet: cannot be read on as parquet"),
    ("a.arrow", GOOD, "a.arrow: cannot be read on as arrow"),
]


@pytest.mark.parametrize("name, content, message", BAD, ids=[case[2] for case in BAD])
def test_a_bad_record_is_named_by_file_and_line(name, content, message, capsys, monkeypatch):
    monkeypatch.setattr(records, "CHARACTERS_MAX", 100)
    Path(name).write_bytes(content)
    assert tokenize(name) == 1
    assert message in capsys.readouterr().err and not documents_in("out")


def test_zstd_with_the_widest_window():
    # As `zstd --long=31` writes from a pipe: no size, a window of 2^31, and here one raw block.
    line = b'{"input_ids": [10, 11, 2]}\n'
    block = (len(line) << 3 | 1).to_bytes(3, "little")
    Path("a.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + block + line)
    assert main(["out", "a.jsonl.zst"]) == 0
    assert documents_in("out") == [[10, 11, 2]]


@pytest.mark.parametrize("shard_tokens", ["1", "99"])
def test_document_n_is_record_n(shard_tokens):
    write_records("1.jsonl", [{"text": text} for text in ["", "w1", " ", ""]])
    write_records("2.parquet", [{"input_ids": ids} for ids in [[], [5], []]])
    Path("3.txt").touch()
    assert tokenize("1.jsonl", "2.parquet", "3.txt", "--shard-tokens", shard_tokens) == 0
    assert documents_in("out") == [[], [1, EOS], [], [], [], [5, EOS], [], []]
    loader = riffle.Loader(seq_len=4, packing="rows", sources=[{"path": "out"}], epochs=1)
    (hit,) = loader.locate("default", document=5)
    assert loader.show(hit.sample).input_ids[0] == 5


SKIPPED = {
    "a.jsonl": b"\n".join(
        [b'{"text": "w1"}', b"{", b'{"text": "%s"}' % (b"w" * 250), b"\xff", b'{"text": [103]}']
        + [b'{"text": "w2"}']
    ),
    "a.txt": b"w1\n\n\xff\nw9\n\nw9\n\xff\n\n" + b"w" * 250 + b"\n\n" + b"w9\n" * 50 + b"\nw2",
    "a.parquet": arrow(pq.write_table, input_ids=[[1], None, [None], [-1], [103], [2]]),
}


@pytest.mark.parametrize("name", SKIPPED)
def test_bad_records_are_skipped_and_counted_and_keep_their_numbers(name, capsys, monkeypatch):
    monkeypatch.setattr(records, "CHARACTERS_MAX", 100)
    Path(name).write_bytes(SKIPPED[name])
    assert tokenize(name, "--split", "paragraph") == 1
    assert "give --skip-bad" in capsys.readouterr().err
    assert tokenize(name, "--split", "paragraph", "--skip-bad", "--json") == 0
    assert documents_in("out") == [[1, EOS], [], [], [], [], [2, EOS]]
    printed = capsys.readouterr()
    assert json.loads(printed.out)["skipped"] == 4 and printed.err.count(f"skipped {name}:") == 4


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.jsonl.gz", gzip.compress(GOOD * 999)[:-20], "cannot be read on as gzip"),
        ("a.txt", "w1\nw2\n".encode("utf-16"), "convert the file to UTF-8"),
        ("a.parquet", arrow(pq.write_table, body=["a"]), "give --field"),
        ("a.jsonl", b"{\n{\n", "only 2 bad records"),
    ],
    ids=["cut", "utf-16", "column", "all"],
)
def test_a_bad_file_is_not_skipped(name, content, message, capsys):
    Path(name).write_bytes(content)
    assert tokenize(name, "--skip-bad", "--split", "line") == 1
    assert message in capsys.readouterr().err


def test_a_resumed_run_may_begin_to_skip_and_counts_each_record_once(capsys):
    lines = ['{"text": "w1"}'] * 3
    Path("a.jsonl").write_text("\n".join([*lines, "{", *lines]))
    Path("b.jsonl.gz").write_bytes(b"no gzip")
    arguments = ["a.jsonl", "b.jsonl.gz", "--shard-tokens", "1", "--json"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("riffle.tokenize.conversion.BATCH_RECORDS", 1)
        assert tokenize(*arguments) == 1
        made = Path("out/.unfinished/part-00000.h5").stat().st_mtime_ns
        Path("a.jsonl").write_text("\n".join([*lines, "{", *lines * 3]))
        assert tokenize(*arguments, "--skip-bad") == 1
    Path("b.jsonl.gz").write_bytes(gzip.compress(GOOD))
    assert tokenize(*arguments) == 0
    assert json.loads(capsys.readouterr().out)["skipped"] == 1
    assert documents_in("out") == [[1, EOS]] * 3 + [[]] + [[1, EOS]] * 10
    assert Path("out/part-00000.h5").stat().st_mtime_ns == made


@pytest.mark.parametrize("is_done", [False, True])
def test_a_folder_that_numbered_documents_differently_is_not_continued(is_done, capsys):
    Path("a.txt").write_text("w1")
    os.mkdir("out")
    progress = dict(shards=1, tokens=2, documents=1, input=0, number=1, digest="", is_done=is_done)
    record = json.dumps({"options": {}, "progress": progress, "inputs": []})
    Path("out/tokenize.json").write_text(record)
    assert tokenize("a.txt") == 1
    assert "another version of Riffle" in capsys.readouterr().err
    assert (
        os.listdir("out") == ["tokenize.json"] and Path("out/tokenize.json").read_text() == record
    )


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("out absent.txt --tokenizer words", 1, "absent.txt: there is no such file"),
        ("out a.txt ./a.txt --tokenizer words", 2, "given twice"),
        ("out a.dat --tokenizer words", 2, "give --format"),
        ("out a.txt", 2, "a.txt:1: it holds text; give --tokenizer"),
        ("out a.txt --tokenizer a.txt", 2, "not a Hugging Face tokenizer.json"),
        ("out a.txt --tokenizer .", 2, "has no tokenizer.json"),
        ("out a.txt --tokenizer ./no/such/folder", 2, "no such file or folder"),
        ("out a.txt --tokenizer words --eos <end>", 2, "`<end>` is neither"),
        ("out a.txt --tokenizer words --eos 103", 2, "the last is 102"),
        ("words a.txt --tokenizer words", 1, "words is not empty"),
    ],
)
def test_bad_usage(arguments, status, message, capsys):
    for name in "a.txt", "a.dat":
        Path(name).write_text("w1")
    assert main(arguments.split()) == status
    assert message in capsys.readouterr().err


def test_two_runs_cannot_share_a_folder(capsys):
    Path("a.txt").write_text("w1")
    os.mkdir("out")
    fcntl.flock(other := os.open("out", os.O_RDONLY), fcntl.LOCK_EX)
    assert tokenize("a.txt") == 1 and "another run" in capsys.readouterr().err
    os.close(other)


def write_lines(name, documents):
    lines = [json.dumps({"text": " ".join(f"w{n}" for n in ids)}) for ids in documents]
    Path(name).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_on_after_an_interruption(how):
    documents = [[n // 100, n % 100] for n in range(200)]
    write_lines("1.jsonl", documents[:25])
    write_lines("2.jsonl", documents[25:])
    inputs, first = ["*.jsonl", "--eos", "none"], Path("out/.unfinished/part-00000.h5")
    command = [sys.executable, "-m", "riffle.tokenize", "out", "--tokenizer", "words", *inputs]
    # A shell's background job inherits SIGINT as ignored.
    hear = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    # The fault library holds it after a few of its 100 shards, until the signal has been sent.
    env = {"FAULT": "hold", "FAULT_CALLS": "open", "FAULT_PATH": "partial", "FAULT_AFTER": "60"}
    env |= {"FAULT_UNTIL": "go", "FAULT_MARK": "held"}
    env |= {"LD_PRELOAD": str(BUILD / "lib/libfaults.so"), **os.environ}
    with subprocess.Popen([*command, "--shard-tokens", "4"], env=env, preexec_fn=hear) as process:
        while not Path("held").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(how)
        Path("go").touch()
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    with pytest.raises(riffle.Error, match="out"):
        riffle.Loader(seq_len=4, sources=[{"path": "out"}])
    made = first.stat().st_mtime_ns
    assert tokenize(*inputs, "--jobs", "1") == 0
    assert documents_in("out") == documents
    assert Path("out/part-00000.h5").stat().st_mtime_ns == made
    assert not Path("out/.unfinished").exists()


def test_it_goes_on_after_a_record_is_mended_but_not_after_other_changes(monkeypatch, capsys):
    monkeypatch.setattr("riffle.tokenize.conversion.BATCH_RECORDS", 1)
    documents = [[n] for n in range(20)]
    write_lines("1.jsonl", documents[:2])
    write_lines("2.jsonl", documents[2:])
    whole = Path("2.jsonl").read_text()
    arguments = ["1.jsonl", "2.jsonl", "--eos", "none", "--shard-tokens", "3"]

    def refusal(text, *more):
        Path("2.jsonl").write_text(text)
        assert tokenize(*arguments, *more) != 0
        return capsys.readouterr().err

    assert "2.jsonl:16" in refusal(whole.replace('"w17"', "w17"))
    assert "already tokenized has changed" in refusal(whole.replace('"w3"', '"w4"'))
    assert "already tokenized has changed" in refusal(whole[:30])
    assert "begun with other --eos" in refusal(whole, "--eos", "5")
    assert tokenize(*arguments) == 0 and documents_in("out") == documents
    assert "begun with other inputs" in refusal(whole + whole)


@pytest.mark.slow
def test_raw_text_comes_back_from_batches_through_gpt2s_tokenizer():
    texts = [(ROOT / "LICENSE").read_text(), "Hello world", " naïve 🙂 <|endoftext|>\n\ttext "]
    Path("a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    gpt2 = "openai-community/gpt2"
    advice = run(sys.executable, "-m", "riffle.tokenize", "out", "a.jsonl", "--tokenizer", gpt2)
    assert documents_in("out")[1] == [15496, 995, 50256]
    Path("job.yaml").write_text(advice)

    loader = riffle.Loader("job.yaml", seq_len=64, batch=3, epochs=1, shuffle="none")
    batches = list(loader)
    ids = [batches[0]["input_ids"][0, 0].item()]
    ids += [n for batch in batches for n in batch["labels"].flatten().tolist() if n >= 0]
    ends = [at for at, n in enumerate(ids) if n == 50256]
    tokenizer = Tokenizer.from_pretrained(gpt2)
    decode = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).decode
    assert [decode(ids[a + 1 : b]) for a, b in zip([-1, *ends], ends, strict=False)] == texts

    assert texts[0].startswith(start := loader.show(0).text()) and "Apache License" in start
    assert loader.show(loader.position - 1).text(gpt2).endswith(f"{texts[2]}<|endoftext|>")
