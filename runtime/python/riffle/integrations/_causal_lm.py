"""Gives a loader's batch to a causal model of transformers, and takes its loss.

Models differ in which keywords they obey, and they ignore the others in silence. So `examine` tries
a model on a few tokens. Everything here runs on the trainer's thread, and keeps nothing.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F

from .. import IGNORE_LABEL
from ..errors import UsageError

FIELDS = ("labels", "position_ids", "sources")


class Inputs(dict[str, Any]):
    """A model's keywords. The class tells them from those of another data set."""


def inputs_of(batch: dict[str, Any], separate_documents: bool) -> Inputs:
    """`shift_labels` has every label. `labels` has transformers' usual meaning, for code that
    shifts them itself, and so lacks each row's last."""
    ids, labels = (torch.as_tensor(batch[name]).long() for name in ("input_ids", "labels"))
    aligned = F.pad(labels[:, :-1], (1, 0), value=IGNORE_LABEL)
    inputs = Inputs(input_ids=ids, labels=aligned, shift_labels=labels)
    if separate_documents:
        # A model looks for documents in the positions only if it has no cache and no mask.
        inputs.update(position_ids=torch.as_tensor(batch["position_ids"]).long(), use_cache=False)
    return inputs


def as_one_row(inputs: Inputs) -> Inputs:
    """Flash attention finds documents only in a batch of one row. Each row begins a document, so
    joining them changes no result."""
    return Inputs(
        (name, value.reshape(1, -1) if torch.is_tensor(value) else value)
        for name, value in inputs.items()
    )


def outputs_without_loss(model: Any, inputs: Inputs) -> Any:
    return model(**{name: inputs[name] for name in inputs if not name.endswith("labels")})


def row_losses(logits: Any, labels: Any, smoothing: float = 0) -> Any:
    """The sum over each row's labels. Going by row keeps the copy in float32 small."""
    rows = zip(logits.reshape(*labels.shape, -1), labels.to(logits.device), strict=True)
    return torch.stack(
        [F.cross_entropy(x.float(), y, reduction="sum", label_smoothing=smoothing) for x, y in rows]
    )


def examine(model: Any, device: Any, separate_documents: bool, joins_rows: bool) -> bool:
    """Refuses a model whose documents see each other. Returns whether its own loss will do."""

    def trial(middle_document: list[int]) -> Inputs:
        ids = torch.tensor([[9, 10, 11, 12, *middle_document, 13, 14, 15, 16]] * 2, device=device)
        positions = torch.tensor([[0, 1, 2, 3] * 3] * 2, device=device)
        batch = {"input_ids": ids, "labels": ids + 1, "position_ids": positions}
        inputs = inputs_of(batch, separate_documents)
        return as_one_row(inputs) if joins_rows else inputs

    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            inputs = trial([1, 2, 3, 4])
            logits = outputs_without_loss(model, inputs)["logits"]
            if separate_documents:
                _check_apart(logits, outputs_without_loss(model, trial([5, 6, 7, 8]))["logits"])
            return _scores_shift_labels(model, inputs, logits)
    finally:
        model.train(was_training)


def _check_apart(logits: Any, with_other_middle: Any) -> None:
    """The first document cannot see the change, so what it shows is rounding, as when experts get
    other shares of a batch."""
    change = (logits - with_other_middle).float().reshape(2, 3, -1).abs()
    rounding, in_middle, in_last = change[0].mean(dim=1).tolist()
    if in_last > 4 * rounding + 1e-4 * in_middle:
        raise UsageError(
            "in this model, a packed document sees the one before it, whatever `position_ids` say. "
            "Choose another model or `attn_implementation`, or accept that with "
            "separate_documents=False"
        )


def _scores_shift_labels(model: Any, inputs: Inputs, logits: Any) -> bool:
    """A model that takes `labels` finds none here, and one that ignores the count gives a mean."""
    keywords = inputs | {"labels": torch.full_like(inputs["labels"], IGNORE_LABEL)}
    try:
        loss = model(**keywords, num_items_in_batch=torch.ones((), device=logits.device))["loss"]
    except (TypeError, KeyError):  # it takes no such keywords, or has no loss
        return False
    expected = row_losses(logits, inputs["shift_labels"]).sum()
    return math.isclose(loss.item(), expected.item(), rel_tol=0.2)  # room for auxiliary losses
