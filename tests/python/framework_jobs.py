"""The data, the launch and the checks that the tests of torchtitan and Megatron-Core share."""

import itertools
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import BUILD, ROOT, run
from tokens import SCRIPTS

import riffle

SEQ_LEN, STEP_ROWS, STEPS, STOP = 16, 8, 6, 3
EOS = 1
LENGTHS = np.random.default_rng(0).integers(3, 14, 100).tolist()
ENDS = np.cumsum(LENGTHS).tolist()
# But for `eos`, each token is its offset plus 2, so a row shows where it came from.
DOCUMENTS = [[*range(end - n + 2, end + 1), EOS] for end, n in zip(ENDS, LENGTHS, strict=True)]
HELD_OUT = DOCUMENTS[:17]  # their samples fill neither the last call nor the last step


def write_job(folder):
    with riffle.Writer(folder / "documents.h5", eos=EOS) as writer:
        for document in DOCUMENTS:
            writer.append(document)
    source = {"path": "documents.h5", "holdout": sum(map(len, HELD_OUT))}
    job = {"seq_len": SEQ_LEN, "packing": "best_fit", "sources": [source]}
    (folder / "train.yaml").write_text(json.dumps(job))
    return folder


def example(heading, number=0):
    """A block of Python from that section of the manual."""
    section = (ROOT / "docs/frameworks.md").read_text().split(f"\n## {heading}\n")[1]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)[number]


def launch(script, folder, ranks, *tasks):
    """Runs the script's functions of these names. For each, returns what each rank's returned."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks]
    on_loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    on_loopback += ["--local-addr", "127.0.0.1"]
    paths = f"{ROOT / 'runtime/python'}:{ROOT / 'tests/python'}:{BUILD / 'frameworks'}"
    env = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": ""}
    run(*launcher, *on_loopback, SCRIPTS / script, *tasks, cwd=folder, env=env)
    return {
        task: [json.loads((folder / f"{task}.{rank}.json").read_text()) for rank in range(ranks)]
        for task in tasks
    }


def run_tasks(functions, rank):
    """The script's side of `launch`."""
    for task in sys.argv[1:]:
        Path(f"{task}.{rank}.json").write_text(json.dumps(functions[task]()))


def error_of(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except ValueError as error:
        return f"{type(error).__name__}: {error}"
    return None


def stream(folder, count, field="input_ids", **overrides):
    """That field of the first rows, from a bare loader on one rank."""
    fields = sorted({"input_ids", field})
    with riffle.Loader(
        folder / "train.yaml", batch=1, fields=fields, tensors="numpy", **overrides
    ) as loader:
        return [batch[field][0].tolist() for batch in itertools.islice(loader, count)]


def rows_by_step(ranks, kind):
    """The rows that the ranks' models saw in each step, sorted."""
    steps = {}
    for rank in ranks:
        for step, rows in rank[kind].items():
            steps[int(step)] = sorted(steps.get(int(step), []) + rows)
    return steps


def assert_trained_on_the_stream(folder, ranks, steps):
    rows = stream(folder, STEPS * STEP_ROWS)
    expected = {step: sorted(rows[(step - 1) * STEP_ROWS : step * STEP_ROWS]) for step in steps}
    assert rows_by_step(ranks, "training_rows") == expected


def assert_validated_on_the_holdout(ranks, steps):
    held_out = sorted(token for document in HELD_OUT for token in document if token != EOS)
    seen = rows_by_step(ranks, "validation_rows")
    assert sorted(seen) == steps
    for rows in seen.values():
        assert sorted(token for row in rows for token in row if token > EOS) == held_out


def assert_same_losses(whole, *parts):
    for kind in "training_loss", "validation_loss":
        joined = {step: loss for part in parts for step, loss in part[kind].items()}
        assert joined == pytest.approx(whole[kind], abs=1e-4)
        assert np.ptp(list(joined.values())) > 0.005, "the model does not change"
