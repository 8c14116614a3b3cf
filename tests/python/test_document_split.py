"""`cp_split: documents` against Megatron-Core's code, and against attention on one rank.

Megatron-Core leaves the partition of a whole packed batch to a CUDA kernel of Transformer Engine.
That kernel cuts each padded sequence as Megatron cuts a row, so these tests have Megatron cut each.
"""

import importlib
import itertools
import types

import h5py
import numpy as np
import pytest
import torch
from programs import BUILD
from torch.nn.functional import scaled_dot_product_attention

import riffle

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("cp", [2, 3])]

SEQ_LEN, VOCABULARY, WIDTH = 48, 500, 8
BY_COLUMN = ["input_ids", "labels", "position_ids", "loss_mask", "padding_mask"]
BOUNDS = ["cu_seqlens", "cu_seqlens_padded", "max_seqlen"]


@pytest.fixture(params=["documents", "best_fit"])
def job(request):
    """Documents from one token to several rows, with excluded text, and filler rows at the end."""
    random = np.random.default_rng(5)
    ends = np.cumsum(random.choice([1, 2, 5, 11, 12, 13, 30, 47, 130], size=40))
    with h5py.File("a.h5", "w") as file:
        file["tokens"] = random.integers(1, VOCABULARY, size=ends[-1])
        file["doc_offsets"] = np.r_[0, ends]
    with open("list.jsonl", "w") as file:
        file.write('{"document": 4}\n')
    return {
        "seq_len": SEQ_LEN,
        "batch": 7,
        "epochs": 1,
        "packing": request.param,
        "pad_documents_to": 12,
        "sources": [{"path": "a.h5", "exclude": "list.jsonl"}],
    }


def calls(job, cp, cp_split="documents"):
    """For each call, the batch of a job on one rank, and that of each context-parallel rank."""
    whole = list(riffle.Loader(job, fields=[*BY_COLUMN, "cu_seqlens"]))
    assert len(whole) > 2 and whole[-1]["padding_mask"][-1].all()
    job = job | {"layout": {"cp": cp}, "cp_split": cp_split}
    ranks = [
        riffle.Loader(job, fields=BY_COLUMN + BOUNDS, rank=r, world_size=cp) for r in range(cp)
    ]
    return zip(whole, zip(*ranks, strict=True), strict=True)


@pytest.fixture
def megatron(monkeypatch):
    # Megatron-Core names this function as it is imported, and this torch no longer has it.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    monkeypatch.syspath_prepend(BUILD / "frameworks")
    core = importlib.import_module("megatron.core")
    monkeypatch.setattr(core.utils, "get_pg_size", lambda group: group.size())
    monkeypatch.setattr(core.utils, "get_pg_rank", lambda group: group.rank())
    return core


def group_of(rank, cp):
    return types.SimpleNamespace(rank=lambda: rank, size=lambda: cp)


def test_a_rank_gets_what_megatron_cuts_from_each_sequence(job, cp, megatron):
    for whole, parts in calls(job, cp):
        lengths = whole["cu_seqlens"].diff().tolist()
        for (rank, part), name in itertools.product(enumerate(parts), BY_COLUMN):
            cut = [
                megatron.utils.get_batch_on_this_cp_rank({name: sequence}, group_of(rank, cp))[name]
                for sequence in whole[name].view(1, -1).split(lengths, dim=1)
            ]
            assert torch.equal(part[name].view(1, -1), torch.cat(cut, dim=1))


def test_megatrons_rotary_embedding_finds_each_tokens_position(job, cp, megatron):
    """It goes by the padded bounds alone, in a table of `max_seqlen` positions."""
    rope = importlib.import_module("megatron.core.models.common.embeddings.rope_utils")
    for _, parts in calls(job, cp):
        for rank, part in enumerate(parts):
            positions = part["position_ids"].flatten().double()
            angles = torch.arange(part["max_seqlen"]).double().div(100).view(-1, 1, 1, 1)
            turned = rope._apply_rotary_pos_emb_thd(
                torch.tensor([1.0, 0.0]).double().expand(len(positions), 1, 2),
                part["cu_seqlens_padded"],
                angles.expand(-1, 1, 1, 2),
                cp_group=group_of(rank, cp),
            )
            torch.testing.assert_close(turned[:, 0, 1], (positions / 100).sin())


def project(batch):
    """Queries, keys and values, from each input's id and position."""
    random = torch.Generator().manual_seed(1)
    by_id, by_position = torch.randn(2, 3, VOCABULARY, WIDTH, generator=random)
    return by_id[:, batch["input_ids"].flatten()] + by_position[:, batch["position_ids"].flatten()]


def attend_on_one_rank(batch):
    sequences = project(batch).split(batch["cu_seqlens"].diff().tolist(), dim=1)
    return torch.cat([scaled_dot_product_attention(*qkv, is_causal=True) for qkv in sequences])


def assumed_places(padded, rank, cp):
    """Each input's sequence, and its index in that, as Transformer Engine assumes."""
    places = []
    for sequence, length in enumerate(padded.diff().tolist()):
        chunks = torch.arange(length).view(2 * cp, -1)
        places += [(sequence, index) for index in chunks[[rank, -1 - rank]].flatten().tolist()]
    return torch.tensor(places).T


def attend_and_gather(parts):
    """Each rank's queries meet all ranks' keys. Of the layout, it knows only the two bounds."""
    real, padded = parts[0]["cu_seqlens"].diff(), parts[0]["cu_seqlens_padded"]
    places = [assumed_places(padded, rank, len(parts)) for rank in range(len(parts))]
    key_sequences, key_indexes = torch.cat(places, dim=1)
    _, keys, values = torch.cat([project(part) for part in parts], dim=1)
    gathered = torch.full((int(padded[-1]), WIDTH), torch.nan)
    for part, (sequences, indexes) in zip(parts, places, strict=True):
        sees = (key_sequences == sequences[:, None]) & (key_indexes <= indexes[:, None])
        sees &= key_indexes < real[key_sequences]
        assert sees.any(dim=1).all()
        result = scaled_dot_product_attention(project(part)[0], keys, values, attn_mask=sees)
        gathered[padded[sequences] + indexes] = result
    return gathered


@pytest.mark.parametrize("cp_split", ["documents", "zigzag"])
def test_attention_gathered_over_ranks_is_that_of_one_rank_only_under_this_split(job, cp, cp_split):
    agrees = []
    for whole, parts in calls(job, cp, cp_split):
        is_token = ~whole["padding_mask"].flatten()
        expected, got = attend_on_one_rank(whole)[is_token], attend_and_gather(parts)[is_token]
        agrees.append(torch.allclose(got, expected, atol=1e-5))
    assert all(agrees) == (cp_split == "documents")
