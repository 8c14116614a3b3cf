"""One source of the soak test: its files and settings, and the check of its labels.

Its tokens count their own offsets, so a row says which labels it holds. An epoch ends where a label
comes for the second time, and by then every label must have come once.
"""

import json
import os
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

IDS_APART = 1_000_000


class Source:
    def __init__(self, number, name, **settings):
        self.name, self.first_id = name, IDS_APART * (number + 1)
        self.settings = {"name": name, "path": name, "exclude": f"{name}.jsonl", **settings}
        self.bounds, self.excluded = [0], set()
        self.samples = self.tokens = self.epochs = 0
        self.labels = set()  # that an epoch must give
        self.restart = None
        os.mkdir(name)
        self.exclude([])

    def add_shard(self, lengths):
        first, ends = self.bounds[-1], np.cumsum([0, *lengths])
        with h5py.File(f"{self.name}/part-{len(os.listdir(self.name))}.h5", "w") as file:
            file["tokens"] = np.arange(ends[-1], dtype="u4") + self.first_id + first
            file["doc_offsets"] = ends.astype("u8")
        self.bounds += (first + ends[1:]).tolist()

    def exclude(self, entries):
        Path(self.settings["exclude"]).write_text("".join(f"{json.dumps(e)}\n" for e in entries))
        spans = [e.get("tokens") or self.bounds[e["document"] :][:2] for e in entries]
        self.excluded = {token for span in spans for token in range(*span)}

    def labels_in_files(self):
        holdout = self.settings.get("holdout", 0)
        spans = [(holdout, self.bounds[-1])]
        if self.settings["packing"] != "concat":
            spans = [span for span in pairwise(self.bounds) if span[0] >= holdout]
        return {token for first, end in spans for token in range(first + 1, end)}

    def begin_epoch(self, excused):
        self.given, self.due, self.excused_next = set(), self.labels - excused, set()

    def adopt(self):
        """Call it before the rows of a job that had today's settings and files."""
        added = self.labels_in_files() - self.labels
        self.labels |= added
        # An excluded token is no input either, so the token after it is no label.
        self.masked = self.excluded | {token + 1 for token in self.excluded}
        if self.restart != self.settings.get("restart", 0):
            self.restart = self.settings.get("restart", 0)
            self.begin_epoch(self.masked)
        elif self.due:
            self.due = (self.due | added) - self.masked
        if not self.due:
            self.excused_next |= self.masked

    def take(self, row):
        holdout, where = self.settings.get("holdout", 0), f"sample {row['sample']}"
        inputs = [token - self.first_id for token in row["input_ids"]]
        for token in (token for token in inputs if token != -self.first_id):
            assert holdout <= token < self.bounds[-1], f"{where} has token {token}"
            assert token not in self.excluded, f"{where} has the excluded token {token}"
        columns = zip(inputs, row["labels"], strict=True)
        pairs = [(token, label - self.first_id) for token, label in columns if label != -100]
        assert all(label == token + 1 for token, label in pairs), f"{where}: a label's input"
        labels = {label for _, label in pairs}
        assert len(labels) == len(pairs), f"{where} has a label twice"
        assert labels <= self.labels and not labels & self.masked, f"{where} has a wrong label"
        if labels & self.given:
            assert not self.due, f"{where} repeats a label, but {min(self.due)} has not come"
            self.epochs += 1
            self.begin_epoch(self.excused_next | self.masked)
        # Once nothing is due, a label that this epoch has not had may belong to the next one.
        if not self.due:
            self.excused_next |= labels
        elif self.due <= labels:
            self.excused_next |= self.masked
        self.given |= labels
        self.due -= labels
        self.samples += 1
        self.tokens += len(inputs)
