"""The recipe for llm.c-style trainers, and what a trainer is told after plain MPI_Init."""

import numpy as np
import pytest
from driver import BUILD, ROOT, dumped, launch, riffle, settings, write_h5
from formats import llmc

TRAINER = BUILD / "bin/example_llmc"
TEXT = np.frombuffer((ROOT / "LICENSE").read_bytes(), np.uint8)
ROW_LEN, STEP_ROWS = 16, 8


def launch_trainer(files, steps=1, ranks=1):
    llmc("val.bin", [TEXT[2000:3000]])
    return launch(files, "val.bin", "state.bin", steps, ranks=ranks, program=TRAINER)


def train(steps, ranks):
    done = launch_trainer("train_*.bin", steps, ranks)
    assert done.returncode == 0 and "notice" not in done.stderr, done.stderr
    lines = map(str.split, done.stdout.splitlines())
    return {(int(step), kind): float(loss) for _, step, kind, loss in lines}


def expected_losses(rows):
    """Those of the example's model, in NumPy."""
    counts, losses = np.ones((256, 256)), {}
    held_out = TEXT[2000:][: STEP_ROWS * ROW_LEN + 1]

    def loss(inputs, labels):
        return -np.log(counts[inputs, labels] / counts.sum(axis=1)[inputs]).mean()

    for step in range(1, len(rows) // STEP_ROWS + 1):
        own = rows[(step - 1) * STEP_ROWS : step * STEP_ROWS]
        pairs = tuple(np.array([row[key] for row in own]) for key in ("input_ids", "labels"))
        losses[step, "training"] = loss(*pairs)
        np.add.at(counts, pairs, 1)
        if step % 5 == 0:
            losses[step, "validation"] = loss(held_out[:-1], held_out[1:])
    return losses


def test_it_resumes_on_fewer_ranks_and_passes_the_end_of_an_epoch_with_no_padding():
    llmc("train_0.bin", [TEXT[:700]])
    llmc("train_1.bin", [TEXT[700:1210]])  # 75 samples and a half in all
    job = settings("train_*.bin", seq_len=ROW_LEN, tail="drop", batch=STEP_ROWS)
    riffle("run", job, "--samples", 15 * STEP_ROWS, "--dump", "rows")
    first, second = train(7, ranks=2), train(15, ranks=1)
    assert min(second) == (8, "training")
    assert first | second == pytest.approx(expected_losses(dumped("rows")), abs=1e-8)


def test_no_target_that_is_no_index_reaches_the_model():
    write_h5("masked.h5", TEXT.astype("u2"))
    write_h5("masked.h5", (np.arange(len(TEXT)) % 9 > 0).astype("u1"), name="loss_mask")
    llmc("wide.bin", [np.arange(200, 400)])
    for files, message in ("masked.h5", "mask some labels"), ("wide.bin", "vocab_size"):
        done = launch_trainer(files)
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("level", "engine", "notices"),
    [("single", "collective", 1), ("multiple", "collective", 0), ("single", "direct", 0)],
)
def test_a_job_is_told_once_if_its_thread_level_turns_read_ahead_off(level, engine, notices):
    job = settings(llmc("train.bin", [TEXT]), engine=engine)
    done = launch(job, "skip", 4, level, ranks=2, program=BUILD / "bin/skipping_trainer")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("nothing is read ahead") == notices, done.stderr
