"""A transformers.Trainer that takes Riffle's loaders; see docs/frameworks.md.

The stock Trainer would batch and shard the batches again, and skip some on a resume. This one
hands them over as they are, and treats the whole stream as its one epoch. Other data sets go the
stock way, so either of `train_dataset` and `eval_dataset` may be one.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from .. import IGNORE_LABEL
from .._handle import log
from ..errors import CheckpointError, UsageError
from ..loader import Loader
from . import _causal_lm
from ._causal_lm import Inputs

STATE_FILE = "riffle_state.json"


class _Batches:
    """What the Trainer gets in place of a DataLoader."""

    def __init__(self, loader: Loader, separate_documents: bool) -> None:
        loader._add_fields(_causal_lm.FIELDS)
        self.loader, self._separate_documents = loader, separate_documents
        self._is_evaluation = loader.info.evaluation

    def __iter__(self) -> Iterator[Inputs]:
        for batch in self.loader:
            inputs = _causal_lm.inputs_of(batch, self._separate_documents)
            if self._is_evaluation:
                inputs["sources"] = torch.as_tensor(batch["sources"]).long()
            yield inputs

    def __len__(self) -> int:
        return len(self.loader)


class Trainer(transformers.Trainer):
    """Takes the arguments of transformers.Trainer, with loaders as its data sets.

    With `separate_documents=False`, the documents in a row may attend to each other.
    """

    train_dataset: Any
    loss_is_scaled_for_ga: bool | None

    def __init__(self, *arguments: Any, separate_documents: bool = True, **keywords: Any) -> None:
        self._separate_documents = separate_documents
        self._takes_models_loss: bool | None = None  # None until it has been examined
        self._first_position: int | None = None
        self._resumed_step = 0
        self._state_before_step: tuple[int, dict[str, Any]] | None = None
        self._sums: Any = None  # of an evaluation: losses, labels and rows, by source
        super().__init__(*arguments, **keywords)
        evaluations = self.eval_dataset
        for data in evaluations.values() if isinstance(evaluations, dict) else [evaluations]:
            if isinstance(data, Loader):
                self._check_loader(data, is_evaluation=True)
        if self._loader:
            self._check_loader(self._loader, is_evaluation=False)
            self._check_training()
            self.args.per_device_train_batch_size = self._loader.info.batch
            self._train_batch_size = self._loader.info.batch
            if self.loss_is_scaled_for_ga is None:  # a subclass with its own loss may have set it
                self.loss_is_scaled_for_ga = True

    @property
    def _loader(self) -> Loader | None:
        return self.train_dataset if isinstance(self.train_dataset, Loader) else None

    # What cannot work

    def _validate_args(self) -> None:
        """Hides the loader from the stock check, which refuses one that has yet to be counted."""
        data = self.train_dataset
        self.train_dataset = None if self._loader else data
        super()._validate_args()
        self.train_dataset = data

    def _check_loader(self, loader: Loader, is_evaluation: bool) -> None:
        info, args = loader.info, self.args
        if is_evaluation and not info.evaluation:
            raise UsageError(
                "this loader goes on from its position, so each evaluation would get other "
                'samples, or none; open it with split="validation" or evaluation=True'
            )
        if info.evaluation and not is_evaluation:
            raise UsageError(
                "an evaluation begins anew in each loop, so it cannot be the `train_dataset`; "
                "open that without `split: validation` or `evaluation`"
            )
        if loader._has_aligned_labels:
            raise UsageError(
                "under `labels: aligned`, a label of each row is lost. Leave `labels` at its "
                "default: this Trainer sees to it that the model does not shift them again"
            )
        if args.n_gpu > 1:
            raise UsageError(
                "one process cannot feed several GPUs; start one for each, with torchrun"
            )
        if max(self.get_cp_size(), self.get_sp_size(), info.cp_size, info.stages) > 1:
            raise UsageError(
                "this Trainer takes loaders only under data and tensor parallelism; for context, "
                "sequence or pipeline parallelism, see the other frameworks in docs/frameworks.md"
            )
        if info.replicas != self._replicas:
            raise UsageError(
                f"the loader deals its samples to {info.replicas} replicas, but the Trainer has "
                f"{self._replicas}. Open it without rank= and world_size=, and with mesh= under "
                "tensor parallelism"
            )
        name = f"per_device_{'eval' if is_evaluation else 'train'}_batch_size"
        if getattr(args, name) not in (info.batch, getattr(transformers.TrainingArguments, name)):
            raise UsageError(
                f"`{name}` is {getattr(args, name)}, but the loader's `batch` is {info.batch}; "
                "set only the loader's"
            )
        if self.compute_loss_func:
            raise UsageError(
                "a `compute_loss_func` gets no label for the end of a row. Override `compute_loss` "
                'instead, and score the logits against inputs["shift_labels"] as they are'
            )
        if is_evaluation and args.batch_eval_metrics:
            raise UsageError("`batch_eval_metrics` works only with a DataLoader; turn it off")

    def _check_training(self) -> None:
        if self.args.auto_find_batch_size:
            raise UsageError("`auto_find_batch_size` cannot change a loader's `batch`; turn it off")
        if self.args.max_steps <= 0 and self.args.num_train_epochs != 1:
            raise UsageError(
                f"`num_train_epochs` is {self.args.num_train_epochs:g}, but the Trainer gets the "
                "whole stream as one epoch. Set `max_steps`; or set num_train_epochs=1, and give "
                "the number of passes as the loader's `epochs`"
            )

    @property
    def _replicas(self) -> int:
        return int(self.args.world_size // self.get_tp_size())

    # Training

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if loader := self._loader:
            self._resumed_step, self._state_before_step = 0, None
            if self._first_position is None:
                self._first_position = loader.position
            if resume_from_checkpoint is True:  # with none to find, the stock error follows
                resume_from_checkpoint = get_last_checkpoint(self.args.output_dir) or True
            if resume_from_checkpoint and resume_from_checkpoint is not True:
                self._restore(loader, Path(resume_from_checkpoint))
            elif self.model_init and loader.position != self._first_position:
                loader.seek(self._first_position)  # each new model, as in a search, gets the same
        return super().train(resume_from_checkpoint, *arguments, **keywords)

    def get_train_dataloader(self) -> Any:
        if self._loader:
            return _Batches(self._loader, self._separate_documents)
        return super().get_train_dataloader()

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Batches):
            return dataloader  # its state has brought it there
        return super().get_resumed_dataloader(dataloader, num_batches)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        if not isinstance(dataloader, _Batches):
            return super().set_initial_training_values(args, dataloader)
        steps, accumulation = args.max_steps, args.gradient_accumulation_steps
        if steps <= 0:
            left = dataloader.loader.batches_left(may_read=True)
            if left is None:
                raise UsageError("the stream has no end; set `max_steps`, or the loader's `epochs`")
            steps = self._resumed_step + math.ceil(left / accumulation)
            if steps == 0:
                raise UsageError("the stream has no batch left; call seek(0), or raise `epochs`")
        step_samples = self.get_total_train_batch_size(args)
        samples = steps * step_samples
        return 1, steps, samples, samples, step_samples, steps * accumulation, steps

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        """The batches of one optimizer step, and how many labels all replicas have in them."""
        if not self._loader:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        self._state_before_step = self.state.global_step, self._loader.state_dict()
        batches = [batch for _, batch in zip(range(num_batches), epoch_iterator, strict=False)]
        if not batches:
            self._stop_early()
            return [], None
        count = sum((batch["shift_labels"] != IGNORE_LABEL).sum() for batch in batches)
        total = self._sum_over_ranks(torch.as_tensor(count)).to(device) // self.get_tp_size()
        return batches, total.clamp(min=1)  # a step with no label then has a loss of 0, not NaN

    def _stop_early(self) -> None:
        """Ends as the Trainer does at `max_steps`: with a last evaluation and a checkpoint."""
        args, state = self.args, self.state
        if self.is_world_process_zero():
            log.warning(
                "riffle: notice: the stream has ended after step %d of %d, so training stops",
                *(state.global_step, state.max_steps),
            )
        self.control.should_training_stop = True
        if state.global_step > self._resumed_step:
            if args.eval_strategy == "steps" and state.global_step % state.eval_steps:
                self.control.should_evaluate = True
            if args.save_strategy == "steps" and state.global_step % state.save_steps:
                self.control.should_save = True

    def _sum_over_ranks(self, values: Any) -> Any:
        if self.args.world_size == 1:
            return values
        return self.accelerator.reduce(values.to(self.args.device), "sum")

    # The loss

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if not isinstance(inputs, Inputs):
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        labels, smoothing = inputs["shift_labels"], self.args.label_smoothing_factor
        if num_items_in_batch is None:  # an override has left it out, and gets this batch's mean
            num_items_in_batch = (labels != IGNORE_LABEL).sum().clamp(min=1) * self._replicas
        inputs = self._fit_to(model, inputs)
        if self._takes_models_loss and not smoothing:
            outputs = model(**inputs, num_items_in_batch=num_items_in_batch)
            loss = outputs["loss"]
        else:
            outputs = _causal_lm.outputs_without_loss(model, inputs)
            loss = _causal_lm.row_losses(outputs["logits"], labels, smoothing).sum()
            loss = loss / num_items_in_batch
        loss = loss * self._replicas  # since their gradients are averaged
        return (loss, outputs) if return_outputs else loss

    def _fit_to(self, model: Any, inputs: Inputs) -> Inputs:
        """The model is examined only now, since a sharded one can run only once it is wrapped."""
        config = getattr(self.accelerator.unwrap_model(model), "config", None)
        attention = getattr(config, "_attn_implementation", None) or ""
        joins_rows = self._separate_documents and "flash" in attention
        if self._takes_models_loss is None:
            device = inputs["input_ids"].device
            self._takes_models_loss = _causal_lm.examine(
                model, device, self._separate_documents, joins_rows
            )
        return _causal_lm.as_one_row(inputs) if joins_rows else inputs

    # Checkpoints

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """The state is written first, so that no checkpoint is complete without it."""
        if self._loader and self.args.should_save:
            step, before = self.state.global_step, self._state_before_step
            # A save on a signal may come within a step, whose batches have then been taken.
            state = before[1] if before and before[0] == step else self._loader.state_dict()
            folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{step}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / STATE_FILE).write_text(json.dumps(state))
        super()._save_checkpoint(model, trial)

    def _restore(self, loader: Loader, folder: Path) -> None:
        path = folder / STATE_FILE
        try:
            saved = json.loads((folder / "trainer_state.json").read_text())
            self._resumed_step = saved["global_step"]
            if self.args.ignore_data_skip and not path.exists():
                return
            state = json.loads(path.read_text())
        except (OSError, ValueError) as problem:
            raise CheckpointError(
                f"cannot resume the loader from {folder}: {problem}. Name another checkpoint. If "
                f"this one was made without Riffle, and so has no {STATE_FILE}, set "
                "ignore_data_skip=True to begin at the loader's position"
            ) from None
        loader.load_state_dict(state)

    # Evaluation

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if isinstance(data, Loader):
            return self._evaluation_batches(data)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._evaluation_batches(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _evaluation_batches(self, loader: Loader) -> _Batches:
        self._check_loader(loader, is_evaluation=True)
        return _Batches(loader, self._separate_documents)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """The stock loss is a mean of the batches' means. This one is the mean over all labels."""
        arguments = description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, _Batches):
            return super().evaluation_loop(dataloader, *arguments)
        names = [source.name for source in dataloader.loader.sources]
        self._sums = torch.zeros(len(names), 3, dtype=torch.float64)
        # The stock function cuts each batch to the size of the last one of a training DataLoader
        # that is at its end. The stock loop puts that function back.
        self.gather_function = self.accelerator.gather
        output = super().evaluation_loop(dataloader, *arguments)
        sums = self._sum_over_ranks(self._sums).cpu() / self.get_tp_size()
        for name, (loss, labels, _) in zip(names, sums.tolist(), strict=True):
            if labels:
                output.metrics[f"{metric_key_prefix}_{name}_loss"] = loss / labels
        loss, labels, rows = sums.sum(0)
        output.metrics[f"{metric_key_prefix}_loss"] = (loss / labels).item()
        return output._replace(num_samples=int(rows))

    def prediction_step(
        self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> Any:
        if not isinstance(inputs, Inputs):
            return super().prediction_step(model, inputs, prediction_loss_only, ignore_keys)
        sources = inputs.pop("sources").cpu()
        inputs = self._prepare_inputs(inputs)
        labels = inputs["shift_labels"]
        with torch.no_grad(), self.compute_loss_context_manager():
            outputs = _causal_lm.outputs_without_loss(model, self._fit_to(model, inputs))
            logits = outputs["logits"].reshape(*labels.shape, -1)
            losses = _causal_lm.row_losses(logits, labels)
        counts = (labels != IGNORE_LABEL).sum(1)
        by_row = torch.stack([losses, counts, torch.ones_like(losses)], dim=1).cpu().double()
        self._sums.index_add_(0, sources[sources >= 0], by_row[sources >= 0])
        loss = losses.sum() / counts.sum().clamp(min=1)
        return (loss, None, None) if prediction_loss_only else (loss, logits, inputs["labels"])
