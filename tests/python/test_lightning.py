"""Bare loaders in Lightning's Trainer, on one process."""

import math

import lightning
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.tuner import Tuner
from tokens import open_loader
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from trainers import QUIET_LIGHTNING

import riffle

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("trainers"),
    pytest.mark.usefixtures("counting"),
]

HOLDOUT = {"sources.0.holdout": 81}  # 10 samples, which leaves 989 whole ones and a part


class Noting:
    def __init__(self, estimates=False):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.estimates, self.samples, self.validations = estimates, [], []

    def training_step(self, batch):
        self.samples += [n for n in batch["samples"].tolist() if n >= 0]
        return self.weight * 2

    def on_validation_start(self):
        self.validations.append([])

    def validation_step(self, batch):
        self.validations[-1] += [n for n in batch["samples"].tolist() if n >= 0]

    def configure_optimizers(self):
        self.estimate = self.estimates and self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters())


class Module(Noting, lightning.LightningModule):
    pass


def fit(data, validation=None, resume=None, estimates=False, **arguments):
    arguments.setdefault(
        "callbacks", ModelCheckpoint(".", "{step}", every_n_train_steps=4, save_top_k=-1)
    )
    trainer = lightning.Trainer(accelerator="cpu", **QUIET_LIGHTNING | arguments)
    module = Module(estimates)
    trainer.fit(module, data, validation, ckpt_path=resume)
    return module


@pytest.mark.parametrize("estimates", [False, True])
@pytest.mark.parametrize("settings", [{}, {"epochs": 1}], ids=["endless", "finite"])
def test_after_32_samples_it_resumes_at_32(settings, estimates):
    limits = {"max_epochs": 1, "estimates": estimates, "enable_progress_bar": True}
    assert fit(open_loader(batch=8, **settings), max_steps=4, **limits).samples == list(range(32))
    resumed = fit(open_loader(batch=8, **settings), resume="step=4.ckpt", max_steps=6, **limits)
    assert resumed.samples == list(range(32, 48))
    assert resumed.estimate == (estimates and 6)


def test_the_older_package_name_works_too():
    class Older(Noting, pytorch_lightning.LightningModule):
        pass

    loader = open_loader(batch=8)
    pytorch_lightning.Trainer(accelerator="cpu", max_steps=4, **QUIET_LIGHTNING).fit(
        Older(), loader
    )
    assert loader.position == 32


@pytest.mark.parametrize("estimates", [False, True])
@pytest.mark.parametrize("batch", [30, 110])
def test_a_resume_at_another_size_steps_and_validates_at_the_end(batch, estimates):
    fit(open_loader(batch=50, epochs=1, **HOLDOUT), max_steps=4, accumulate_grad_batches=2)
    data = open_loader(batch=batch, epochs=1, **HOLDOUT), open_loader(split="validation", **HOLDOUT)
    resumed = fit(*data, "step=4.ckpt", estimates, max_epochs=1, accumulate_grad_batches=2)
    assert resumed.samples == list(range(400, 990))
    steps = 4 + math.ceil(math.ceil(590 / batch) / 2)
    assert (resumed.global_step, resumed.estimate) == (steps, estimates and steps)
    assert resumed.validations[-1] == list(range(10))


def test_epochs_of_an_endless_stream_resume_after_the_end_of_one():
    def at_each_end():
        return ModelCheckpoint(".", "{epoch}", save_top_k=-1)

    fit(open_loader(), callbacks=at_each_end(), max_epochs=2, limit_train_batches=5)
    resumed = fit(
        open_loader(),
        None,
        "epoch=1.ckpt",
        callbacks=at_each_end(),
        max_epochs=4,
        limit_train_batches=5,
    )
    assert resumed.samples == list(range(10, 20))


def test_each_validation_gets_everything_also_after_a_resume_from_one():
    def run(steps, resume):
        data = open_loader(**HOLDOUT), open_loader(split="validation", batch=3, **HOLDOUT)
        saves = ModelCheckpoint(".", "{step}", save_top_k=-1)
        return fit(*data, resume, callbacks=saves, max_steps=steps, val_check_interval=2)

    assert run(4, None).validations == [list(range(6)), list(range(10)), list(range(10))]
    resumed = run(8, "step=4.ckpt")
    assert resumed.samples == [4, 5, 6, 7]
    assert resumed.validations == [list(range(10))] * 2


@pytest.mark.parametrize("hook", ["on_train_batch_start", "on_train_batch_end"])
def test_a_save_within_a_step_gives_its_samples_again(hook):
    def save(_, trainer, *arguments):
        if arguments[-1] == 4:
            trainer.save_checkpoint("within.ckpt")

    saving = type("Saving", (lightning.Callback,), {hook: save})()
    limits = {"max_epochs": 1, "accumulate_grad_batches": 3}
    fit(open_loader(batch=100, epochs=1, **HOLDOUT), callbacks=saving, **limits)
    data = open_loader(batch=100, epochs=1, **HOLDOUT), open_loader(split="validation", **HOLDOUT)
    resumed = fit(*data, "within.ckpt", **limits)
    assert resumed.samples == list(range(300, 990))
    assert resumed.validations[-1] == list(range(10))


@pytest.mark.parametrize("estimates", [False, True])
def test_a_checkpoint_without_the_state_is_refused_until_the_loader_is_placed(estimates):
    module = fit(open_loader(), max_steps=3)
    module.trainer.validate(module, open_loader(evaluation=True, batch=500), verbose=False)
    module.trainer.save_checkpoint("late.ckpt")  # Lightning has forgotten its training data
    loader = open_loader()
    with pytest.raises(riffle.CheckpointError, match="seek"):
        fit(loader, None, "late.ckpt", estimates, max_steps=5)
    loader.seek(3)
    assert fit(loader, None, "late.ckpt", estimates, max_steps=5).samples == [3, 4]


def test_the_upgrade_step_for_a_checkpoint_from_a_stateful_data_loader():
    class Upgrading(lightning.Callback):
        def on_load_checkpoint(self, trainer, module, checkpoint):
            del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]

    rows = [{"samples": torch.tensor([n])} for n in range(9)]
    fit(StatefulDataLoader(rows, batch_size=None), max_steps=4)
    loader = open_loader()
    with pytest.raises(riffle.CheckpointError):
        fit(loader, None, "step=4.ckpt", max_steps=6)
    loader.seek(4)
    assert fit(loader, None, "step=4.ckpt", callbacks=Upgrading(), max_steps=6).samples == [4, 5]


def test_a_resume_keeps_a_loader_that_is_asked_for_in_each_epoch():
    limits = {"limit_train_batches": 3, "reload_dataloaders_every_n_epochs": 1}
    fit(open_loader(), max_steps=4, **limits)
    assert fit(open_loader(), None, "step=4.ckpt", max_steps=8, **limits).samples == [4, 5, 6, 7]


def test_a_search_for_the_learning_rate_uses_up_no_sample():
    class Tuned(Module):
        lr = 0.1

    module, loader = Tuned(), open_loader()
    trainer = lightning.Trainer(accelerator="cpu", max_steps=3, **QUIET_LIGHTNING)
    Tuner(trainer).lr_find(module, loader, num_training=15, early_stop_threshold=None)
    module.samples.clear()
    trainer.fit(module, loader)
    assert module.samples == [0, 1, 2]


def test_a_stream_that_ends_before_max_steps_ends_the_training(caplog):
    assert fit(open_loader(batch=300, epochs=1), max_steps=50).samples == list(range(1000))
    assert "Lightning stops" in caplog.text


def test_a_hook_sees_the_true_length_and_may_close_the_loader():
    loader = open_loader()

    class Closing(lightning.Callback):
        def on_train_end(self, *_):
            with pytest.raises(TypeError, match="no len"):
                len(loader)
            loader.close()

    assert fit(loader, callbacks=Closing(), max_steps=1).samples == [0]


@pytest.mark.parametrize("settings", [{}, {"epochs": 1}], ids=["endless", "finite"])
@pytest.mark.parametrize("wrapper", [DataLoader, StatefulDataLoader])
def test_a_data_loader_is_refused(wrapper, settings):
    with pytest.raises(riffle.UsageError, match="Give Lightning the bare loader"):
        fit(wrapper(open_loader(**settings), batch_size=None), max_steps=1)


def test_a_generator_is_refused():
    def batches():
        yield from open_loader()

    with pytest.raises(riffle.UsageError, match="Give Lightning the bare loader"):
        fit(batches(), max_steps=1)


@pytest.mark.parametrize(
    "training, validation, limits, words",
    [
        ({}, {"epochs": 1}, {"max_steps": 1}, 'split="validation"'),
        ({"evaluation": True}, None, {"max_steps": 1}, "cannot train on it"),
        ({"epochs": 1}, None, {"max_epochs": 3}, "Set max_epochs=1"),
    ],
)
def test_what_cannot_be_exact_is_refused(training, validation, limits, words):
    with pytest.raises(riffle.UsageError, match=words):
        fit(open_loader(**training), validation and open_loader(**validation), **limits)


def test_a_new_loader_for_each_epoch_is_refused():
    class Reloading(Module):
        def train_dataloader(self):
            return open_loader()

    limits = {"max_epochs": 2, "limit_train_batches": 2, "reload_dataloaders_every_n_epochs": 1}
    trainer, module = lightning.Trainer(accelerator="cpu", **limits, **QUIET_LIGHTNING), Reloading()
    with pytest.raises(riffle.UsageError, match="return the same one"):
        trainer.fit(module)
    assert module.samples == [0, 1]
