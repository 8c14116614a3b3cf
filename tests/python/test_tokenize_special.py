"""Text that spells a special token, for each kind of model, and what identifies a tokenizer."""

import hashlib
import json
from pathlib import Path

import pytest
from tokenizing import attribute_in, documents_in, write_records, write_tokenizer

import riffle
from riffle.tokenize.__main__ import main

# In each, the model itself can make `<e>` of text.
PIECES = ["?", "<e>", "a", "<", "e", ">", "<e"]
VOCABULARY = {piece: n for n, piece in enumerate(PIECES)}
MODELS = {
    "WordLevel": ({"vocab": VOCABULARY, "unk_token": "?"}, [0]),
    "WordPiece": (
        {"vocab": VOCABULARY | {"##>": 7}, "unk_token": "?"}
        | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
        [6, 7],
    ),
    "Unigram": ({"vocab": [[piece, -1.0] for piece in PIECES], "unk_id": 0}, [6, 5]),
    "BPE": ({"vocab": VOCABULARY, "merges": ["< e", "<e >"]}, [6, 5]),
    "BPE of whole words": ({"vocab": VOCABULARY, "merges": [], "ignore_merges": True}, [3, 4, 5]),
}


def tokenized(tokenizer, text, *flags):
    write_records("a.jsonl", [{"text": text}, {"text": "a"}])
    folder = f"out{len(flags)}"
    assert main([folder, "a.jsonl", "--tokenizer", tokenizer, "--json", *flags]) == 0
    return documents_in(folder)[0]


@pytest.mark.parametrize("special", [{"<e>": 1}, {}], ids=["added", "only in the config"])
@pytest.mark.parametrize("kind", MODELS)
def test_it_stays_text_and_is_counted_unless_it_is_allowed(kind, special, capsys):
    model, pieces = MODELS[kind]
    write_tokenizer("t", {"type": kind.split()[0]} | model, special, {"eos_token": "<e>"})
    assert tokenized("t", "a <e> a") == [2, *pieces, 2, 1]
    printed = capsys.readouterr()
    assert json.loads(printed.out)["special_text"] == 1 and "--allow-special" in printed.err
    assert tokenized("t", "a <e> a", "--allow-special") == [2, 1, 2, 1]
    assert "special_text" not in capsys.readouterr().out


def test_a_special_token_that_is_a_letter_of_the_alphabet_is_not_dropped():
    model = {"type": "BPE", "vocab": VOCABULARY, "merges": []}
    write_tokenizer("t", model, {"<e>": 1}, {"eos_token": "<e>", "pad_token": "a"})
    assert tokenized("t", "e a") == [4, 2, 1]


def test_bytes_that_were_declared_special_still_spell_what_has_no_token():
    bytes_ = {f"<0x{n:02X}>": len(PIECES) + n for n in range(256)}
    model = {"type": "BPE", "vocab": VOCABULARY | bytes_, "merges": [], "byte_fallback": True}
    write_tokenizer("t", model | {"unk_token": "?"}, {"<e>": 1} | bytes_, {"eos_token": "<e>"})
    assert tokenized("t", "a z") == [2, len(PIECES) + ord("z"), 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["Use <s>old</s> for struck text.", "Use ＜s＞old＜/s＞ for struck text."]
)
def test_an_html_tag_does_not_end_a_document_of_t5(text):
    # ▁Use ▁ <unk> s > old <unk> / s > ▁for ▁struck ▁text . </s>, as T5 has no `<`
    expected = [2048, 3, 2, 7, 3155, 1490, 2, 87, 7, 3155, 21, 10056, 1499, 5, 1]
    assert tokenized("google-t5/t5-small", text) == expected


@pytest.mark.slow
def test_a_rendered_chat():
    smol, text = "HuggingFaceTB/SmolLM2-135M-Instruct", "<|im_start|>user\nHi<|im_end|>\n"
    assert tokenized(smol, text, "--allow-special") == [1, 4093, 198, 26843, 2, 198]
    assert attribute_in("out1", "eos") is None
    assert not {1, 2} & set(tokenized(smol, text)[:-1])


def test_vocab_size_covers_gaps_and_tokens_that_only_the_config_declares():
    model = {"type": "WordLevel", "vocab": {"?": 0, "a": 70_000}, "unk_token": "?"}
    write_tokenizer("gaps", model)
    assert tokenized("gaps", "a", "--eos", "0") == [70_000, 0]
    assert attribute_in("out2", "vocab_size") == 70_001

    declared = {"7": {"content": "<end>", "special": True}}
    config = {"added_tokens_decoder": declared, "eos_token": "<end>"}
    write_tokenizer("t", model | {"vocab": VOCABULARY}, config=config)
    assert tokenized("t", "a") == [2, 7] and attribute_in("out0", "vocab_size") == 8


def test_a_config_that_cannot_be_read_is_not_absent(capsys):
    write_tokenizer("t", {"type": "WordLevel"} | MODELS["WordLevel"][0])
    Path("t/tokenizer_config.json").unlink()
    Path("t/tokenizer_config.json").symlink_to("gone")
    write_records("a.jsonl", [{"text": "a"}])
    assert main(["out", "a.jsonl", "--tokenizer", "t", "--eos", "1"]) == 1
    assert "t/tokenizer_config.json" in capsys.readouterr().err


def test_the_recorded_hash_follows_the_table_of_tokens_alone():
    model = {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "?"}
    write_tokenizer("first", model)
    reordered = model | {"vocab": dict(reversed(VOCABULARY.items()))}
    write_tokenizer("same", reordered, {"<e>": 1}, {"chat_template": "Hi"})
    write_tokenizer("swapped", model | {"vocab": VOCABULARY | {"a": 4, "e": 2}})
    write_tokenizer("added", model, {"<new>": 7})
    write_records("a.jsonl", [{"text": "a a"}])
    hashes = {}
    for name in "first", "same", "swapped", "added":
        assert main([f"by-{name}", "a.jsonl", "--tokenizer", name, "--eos", "1"]) == 0
        hashes[name] = attribute_in(f"by-{name}", "tokenizer_hash")
    assert hashes["first"] == hashes["same"] and len(set(hashes.values())) == 3
    # Stored files hold it, so it may never change.
    table = b'[[0, "?"], [1, "<e>"], [2, "a"], [3, "<"], [4, "e"], [5, ">"], [6, "<e"]]'
    assert hashes["first"] == hashlib.sha256(table).hexdigest()[:16]
    riffle.Loader(seq_len=2, sources=[{"path": ["by-first", "by-same"]}])
    with pytest.raises(riffle.Error, match="tokenizer"):
        riffle.Loader(seq_len=2, sources=[{"path": ["by-first", "by-swapped"]}])
