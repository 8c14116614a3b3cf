"""Riffle's subclass of transformers.Trainer on one process, and loaders in the stock one."""

import itertools
import math
from pathlib import Path

import pytest
import torch.nn.functional as F
import transformers
from torch.utils.data import DataLoader
from trainers import (
    VOCABULARY,
    llama,
    losses_by_document,
    plain_batches,
    rows_in,
    training_arguments,
    watch,
    write_job,
)
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import riffle
from riffle.integrations.transformers import Trainer

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("trainers")]

ADAPTER = "riffle.integrations.transformers.Trainer"


@pytest.fixture(autouse=True)
def job(in_own_folder):
    write_job(batch=4, packing="best_fit")


def loader(**settings):
    return riffle.Loader("train.yaml", **settings)


def first_rows(count, **settings):
    return [
        b["input_ids"][0].tolist() for b in itertools.islice(plain_batches(1, **settings), count)
    ]


def train(data, resume=None, callbacks=None, **arguments):
    model = llama()
    seen = watch(model)
    trainer = Trainer(
        model, training_arguments(**arguments), train_dataset=data, callbacks=callbacks
    )
    trainer.train(resume)
    return trainer, rows_in(seen)


class Shifting(transformers.LlamaForCausalLM):
    """Like models with a loss of their own, it takes `shift_labels` and does nothing with them."""

    def forward(self, input_ids, shift_labels=None, **keywords):
        return super().forward(input_ids, **keywords)


def shifting():
    model = llama()
    model.__class__ = Shifting
    return model


def attention_in_one_row(module, query, key, value, mask, position_ids=None, **keywords):
    """Finds documents as flash attention does, which needs a GPU: only in a batch of one row."""
    if len(query) == 1:
        document = (position_ids[0] == 0).cumsum(0)
        mask = (document[:, None] == document).tril()[None, None]
    return sdpa_attention_forward(module, query, key, value, mask, **keywords)


def like_flash():
    transformers.AttentionInterface.register("like_flash", attention_in_one_row)
    model = llama()
    model.config._attn_implementation = "like_flash"
    return model


def gpt2():
    sizes = {"n_positions": 8, "n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    no_dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    config = transformers.GPT2Config(vocab_size=VOCABULARY, **sizes, **no_dropout)
    return transformers.GPT2LMHeadModel(config)


def with_experts():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(vocab_size=VOCABULARY, **sizes, **heads)
    return transformers.MixtralForCausalLM(config)


@pytest.mark.parametrize("make", [llama, gpt2, with_experts, shifting, like_flash])
def test_every_label_is_scored_once_and_documents_are_apart(make):
    model, batch = make(), next(plain_batches(4))
    assert (batch["labels"][:, -1] != -100).any() and (batch["position_ids"][:, 1:] == 0).any()
    expected = losses_by_document(model, batch)[batch["labels"] != -100].mean().item()
    trainer = Trainer(
        model, training_arguments(max_steps=1, use_cache=True), train_dataset=loader()
    )
    assert trainer.train().training_loss == pytest.approx(expected, abs=1e-5)
    assert trainer._takes_models_loss == (make is not shifting)


def test_label_smoothing():
    batch = next(plain_batches(4, packing="concat"))
    logits = llama()(batch["input_ids"], position_ids=batch["position_ids"], use_cache=False).logits
    expected = F.cross_entropy(logits.mT, batch["labels"], label_smoothing=0.2).item()
    data = loader(packing="concat", tensors="numpy", id_type="int32")
    trainer, _ = train(data, max_steps=1, label_smoothing_factor=0.2)
    assert trainer.state.log_history[0]["loss"] == pytest.approx(expected, abs=1e-5)


def test_a_model_whose_documents_see_each_other_needs_consent():
    config = transformers.BloomConfig(vocab_size=VOCABULARY, hidden_size=16, n_layer=1, n_head=2)
    model, args = transformers.BloomForCausalLM(config), training_arguments(max_steps=1)
    with pytest.raises(riffle.UsageError, match="separate_documents=False"):
        Trainer(model, args, train_dataset=loader()).train()
    batch = next(plain_batches(4))
    expected = F.cross_entropy(model(batch["input_ids"]).logits.mT, batch["labels"]).item()
    trainer = Trainer(model, args, train_dataset=loader(), separate_documents=False)
    assert trainer.train().training_loss == pytest.approx(expected, abs=1e-5)


def test_evaluations_agree_at_any_batch_size_and_give_metrics():
    def count(prediction):
        return {"labels": (prediction.label_ids != -100).sum()}

    loaders = {str(n): loader(split="validation", batch=n) for n in (1, 7, 100)}
    trainer = Trainer(llama(), training_arguments(), eval_dataset=loaders, compute_metrics=count)
    metrics = trainer.evaluate()
    (batch,) = plain_batches(100, split="validation")
    expected = losses_by_document(llama(), batch)[batch["labels"] != -100].mean().item()
    assert [metrics[f"eval_{n}_loss"] for n in loaders] == pytest.approx([expected] * 3, abs=1e-5)
    assert {metrics[f"eval_{n}_labels"] for n in loaders} == {
        (batch["labels"][:, :-1] != -100).sum().item()
    }


def test_metrics_get_every_row_at_the_end_of_another_data_sets_epoch():
    rows = [{"input_ids": row, "labels": row} for row in first_rows(9)]  # one over a batch
    trainer = Trainer(
        llama(),
        training_arguments(num_train_epochs=1, eval_strategy="steps", eval_steps=2),
        train_dataset=rows,
        eval_dataset=loader(split="validation"),
        compute_metrics=lambda prediction: {"rows": len(prediction.label_ids)},
    )
    trainer.train()
    reported = [line["eval_rows"] for line in trainer.state.log_history if "eval_rows" in line]
    assert reported == [4 * len(list(loader(split="validation")))]


def test_compute_metrics_may_use_a_loader():
    def count(_):
        return {"batches": len(list(loader(split="validation", batch=100)))}

    data = loader(split="validation")
    trainer = Trainer(llama(), training_arguments(), eval_dataset=data, compute_metrics=count)
    assert trainer.evaluate()["eval_batches"] == 1


@pytest.mark.parametrize("ignore_data_skip", [False, True])
def test_a_finite_stream_is_counted_and_ends_at_any_batch_size(ignore_data_skip):
    everything = first_rows(1000, epochs=1)
    settings = {"num_train_epochs": 1, "gradient_accumulation_steps": 3, "save_steps": 2}
    trainer, rows = train(loader(epochs=1), **settings)
    assert rows[: len(everything)] == everything
    assert trainer.state.global_step == trainer.state.max_steps == math.ceil(len(everything) / 12)
    settings["ignore_data_skip"] = ignore_data_skip
    trainer, rows = train(loader(epochs=1, batch=5), "out/checkpoint-2", **settings)
    assert [row for row in rows if any(row)] == everything[24:]
    assert trainer.state.global_step == 2 + math.ceil((len(everything) - 24) / 15)


def test_a_stream_that_ends_before_max_steps_leaves_a_checkpoint(caplog):
    everything = first_rows(1000, epochs=1)
    _, rows = train(loader(epochs=1, batch=32), max_steps=50)
    assert [row for row in rows if any(row)] == everything
    steps = math.ceil(len(everything) / 32)
    assert f"ended after step {steps} of 50" in caplog.text
    assert [path.name for path in Path("out").iterdir()] == [f"checkpoint-{steps}"]


def test_a_save_within_a_step_gives_that_step_again():
    class Stop(transformers.TrainerCallback):
        def on_substep_end(self, args, state, control, **_):
            control.should_training_stop = control.should_save = state.global_step == 2

    train(loader(), callbacks=[Stop()], max_steps=4, gradient_accumulation_steps=2)
    _, rows = train(loader(), True, max_steps=4, gradient_accumulation_steps=2)
    assert rows == first_rows(32)[16:]


def test_a_checkpoint_without_the_state_is_refused_unless_asked_for():
    train(loader(), max_steps=1)
    Path("out/checkpoint-1/riffle_state.json").unlink()
    with pytest.raises(riffle.CheckpointError, match="ignore_data_skip"):
        train(loader(), True, max_steps=2)
    assert train(loader(), True, max_steps=2, ignore_data_skip=True)[1] == first_rows(4)


def test_each_new_model_gets_the_same_samples():
    trainer = Trainer(
        model_init=llama, args=training_arguments(max_steps=2), train_dataset=loader()
    )
    assert trainer.train().training_loss == trainer.train().training_loss


def test_other_data_sets_go_the_stock_way():
    rows = [{"input_ids": row, "labels": row} for row in first_rows(16)]
    stock, ours = (
        kind(llama(), training_arguments(max_steps=2), train_dataset=rows, eval_dataset=rows)
        for kind in (transformers.Trainer, Trainer)
    )
    assert stock.train().training_loss == ours.train().training_loss
    assert stock.evaluate()["eval_loss"] == ours.evaluate()["eval_loss"]


@pytest.mark.parametrize(
    "settings, arguments, keywords, words",
    [
        ({"labels": "aligned"}, {}, {}, "`labels: aligned`"),
        ({"evaluation": True}, {}, {}, "cannot be the `train_dataset`"),
        ({}, {"per_device_train_batch_size": 2}, {}, "is 2, but the loader's `batch` is 4"),
        ({}, {"auto_find_batch_size": True}, {}, "auto_find_batch_size"),
        ({"epochs": 1}, {"max_steps": -1}, {}, "num_train_epochs=1"),
        ({}, {"max_steps": -1, "num_train_epochs": 1}, {}, "the stream has no end"),
        ({}, {}, {"compute_loss_func": print}, "Override `compute_loss`"),
        ({"layout": {"cp": 2}, "rank": 0, "world_size": 2}, {}, {}, "context, sequence"),
    ],
)
def test_what_cannot_be_exact_is_refused(settings, arguments, keywords, words):
    args = training_arguments(**{"max_steps": 1} | arguments)
    with pytest.raises(riffle.UsageError, match=words):
        Trainer(llama(), args, train_dataset=loader(**settings), **keywords).train()


def test_a_training_loader_is_no_evaluation():
    with pytest.raises(riffle.UsageError, match='split="validation"'):
        Trainer(llama(), training_arguments(), eval_dataset=loader(epochs=1))


@pytest.mark.parametrize("settings", [{}, {"epochs": 1}, {"rank": 0, "world_size": 1}])
def test_the_stock_trainer_is_refused(settings):
    with pytest.raises(riffle.UsageError, match=ADAPTER):
        transformers.Trainer(llama(), training_arguments(), train_dataset=loader(**settings))


def test_the_stock_trainers_evaluation_is_refused():
    with pytest.raises(riffle.UsageError, match=ADAPTER):
        transformers.Trainer(llama(), training_arguments()).evaluate(loader(split="validation"))


@pytest.mark.parametrize(
    "wrap", [lambda bare: bare, lambda bare: DataLoader(bare, batch_size=None)]
)
def test_a_trainer_that_would_skip_again_after_the_state_is_restored_is_refused(wrap):
    train(loader(), max_steps=2)
    restored = loader()
    restored.seek(8)

    class Own(transformers.Trainer):
        def get_train_dataloader(self):
            return wrap(restored)

    with pytest.raises(riffle.UsageError, match=ADAPTER):
        Own(llama(), training_arguments(max_steps=4)).train(resume_from_checkpoint=True)


def test_a_callback_of_the_stock_trainer_may_use_a_loader():
    counts = []

    class Count(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            counts.append(len(list(loader(split="validation", batch=100))))

    rows = [{"input_ids": row, "labels": row} for row in first_rows(8)]
    args = training_arguments(max_steps=1)
    transformers.Trainer(llama(), args, train_dataset=rows, callbacks=[Count()]).train()
    assert counts == [1]
