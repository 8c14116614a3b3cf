"""The loader. The stream, the settings and their checks are the C library's.

A Loader owns one handle on the library's loader, and makes new tensors for each batch. The
trainer's thread calls it; reading ahead happens on a thread of the library.
"""

import codecs
import contextlib
import ctypes
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import byref
from typing import TYPE_CHECKING, Any, NoReturn

from . import _descriptors, _lightning, _misuse, _opening, changes, trace
from ._buffers import Buffers, torch
from ._collectives import TorchRanks
from ._handle import Handle, log
from ._library import NEWEST, NO_LENGTH, c_count, c_text, lib
from ._metrics import Metrics
from ._settings import Settings, configured, setting
from ._structs import copy_out, new_struct
from .errors import CheckpointError, UsageError
from .ranks import Coordinates, RankArguments, rank_in_torch
from .reports import Info, SourceInfo, Statistics
from .transforms import Row

_Dataset = object if TYPE_CHECKING or not torch else torch.utils.data.IterableDataset


class _NotToBeSaved(str):
    """The state of a rank that does not know the position.

    torch.distributed.checkpoint can load into it, but saves another rank's state in its place.
    """

    def __create_write_items__(self, name: str, value: object) -> list[object]:
        return []

    def __deepcopy__(self, _: object) -> "_NotToBeSaved":
        return self  # an asynchronous save copies it

    def __reduce__(self) -> tuple[Any, ...]:
        return codecs.encode, (str(self),)  # as bytes: torch.load refuses classes it does not know


class Loader(_Dataset):  # type: ignore[valid-type,misc]
    """This rank's batches of the job's one stream, as dicts of tensors.

    `settings` is a YAML or JSON file, or a dict. Keywords not listed here override settings.

    The rank is found from torch.distributed or the launcher, unless one of these is given:
    `rank` and `world_size`; a DeviceMesh as `mesh`, with `mesh_axes` for dimensions of unusual
    names; or an mpi4py communicator as `comm`, which gives the collective engine. `coordinates`
    replaces the `layout`. `nccl_comm` is the address of an ncclComm_t, for `fanout: nccl`.

    In a process group, all ranks open and restore together, and are compared. With `rank` and
    `world_size`, only `sync` involves other ranks.

    `fields` are the keys of a batch. `id_type` is int64 or int32. `tensors` is torch or numpy.
    `pin_memory` puts CPU tensors in pinned memory.
    `transform` changes each Row in place, on the read-ahead thread.
    """

    def __init__(
        self,
        settings: Settings = None,
        *,
        fields: Sequence[str] = ("input_ids", "labels"),
        id_type: Any = "int64",
        tensors: str | None = None,
        pin_memory: bool = False,
        transform: Callable[[Row], object] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        mesh: Any = None,
        mesh_axes: Mapping[str, str] | None = None,
        comm: Any = None,
        coordinates: Coordinates | None = None,
        nccl_comm: int | None = None,
        **overrides: Any,
    ) -> None:
        rank_arguments = RankArguments(rank, world_size, mesh, mesh_axes, comm, coordinates)
        _misuse.refuse_worker()
        self._handle = Handle(comm is not None, transform)
        is_rank_given = comm is not None or rank is not None or world_size is not None
        self._ranks = None if is_rank_given else _opening.torch_ranks()
        with contextlib.ExitStack() as until_open:
            with _opening.failing_together(comm, self._ranks):
                self._buffers = Buffers(fields, id_type, tensors, pin_memory)
                overrides = _opening.with_torch_device(overrides)
                config = until_open.enter_context(configured(settings, overrides))
                rank_and_size = _opening.apply_rank(config, rank_arguments)
                _opening.follow_torch_gpu(config)
                lib.riffle_config_set_nccl_comm(config, nccl_comm)
                self._handle.attach(config)
                self._has_aligned_labels = setting(config, "labels") == "aligned"
            _descriptors.raise_limit()
            if comm is not None:
                self._handle.open(lib.riffle_open_mpi, config, comm.handle)
            elif self._ranks:
                with self._ranks.calling("open"):
                    self._handle.open(lib.riffle_open_with, config, self._ranks.address)
            else:
                self._handle.open(lib.riffle_open, config, *rank_and_size)
        weakref.finalize(self, self._handle.release).atexit = False
        self._buffers.fit(self.info)
        self._found_rank = rank_arguments.found
        self._metrics = Metrics()
        self._has_begun = self._has_ended = False
        self._counted: tuple[str, int | None] | None = None  # a state, and the batches after it
        self._states_from_lightning: object = None  # the last that it was restored from
        self._step_start: _lightning.StepStart | None = None
        self._position_before_tuning: int | None = None
        self._was_placed = False  # by a seek or a restore
        self._is_local = world_size == 1
        self._shared_by: str | None = None  # the framework whose checkpoint it is in, if local

    # Batches

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Goes on from the current position. Only in an evaluation does each loop start again."""
        self._begin()
        info = self.info
        _misuse.refuse_stock_trainer()
        _misuse.refuse_wrappers(info.replicas)
        if request := _lightning.find_request():
            _lightning.begin_loop(self, request)
        if info.evaluation:
            if self.position > 0:
                self.seek(0)
            # Not the loader itself: islice and the like call iter on an iterator, to go on with it.
            return iter(self.__next__, None)
        if self._has_ended:
            log.warning(
                "riffle: notice: the stream has already ended, so this loop gets no batch; call "
                "seek(0) for the same samples again, or raise `epochs`"
            )
        return self

    def __next__(self) -> dict[str, Any]:
        if not self._has_begun:
            self._begin()
        if self._step_start:
            self._step_start.before_batch(self)
        batch = self._handle.next(self._buffers)
        if batch is None:
            self._has_ended = True
            raise StopIteration
        return batch

    def __len__(self) -> int:
        """This rank's batches in the whole stream, wherever the loader stands.

        Raises TypeError, as Python expects, if the stream is endless or would have to be counted.
        """
        _misuse.refuse_stock_trainer()
        request = _lightning.find_request()
        if request and request.function == "teardown":
            length = None  # Lightning asks once more, when the loader may be closed
        elif request and request.is_training:
            self._connect()
            length = _lightning.training_length(self, request)
        else:
            length = self._count_batches(may_read=False)[0]
        if length is None:
            raise TypeError(
                "this loader has no len(): its stream is endless, stops with an error, or packs "
                "documents. Set `epochs`; for documents, call batches_left(may_read=True)"
            )
        return length

    def __bool__(self) -> bool:
        return True  # or Python would ask for the length

    def batches_left(self, *, may_read: bool = False) -> int | None:
        """This rank's batches from the position on, or None where `len` fails.

        With `may_read`, a finite stream of packed documents is counted by reading their bounds.
        """
        if not may_read:
            return self._count_batches(may_read=False)[1]
        state = self.state_dict()["riffle"]
        if not self._counted or self._counted[0] != state:  # frameworks ask many times
            self._counted = state, self._count_batches(may_read=True)[1]
        return self._counted[1]

    def _count_batches(self, may_read: bool) -> tuple[int, int] | tuple[None, None]:
        total, left = ctypes.c_uint64(), ctypes.c_uint64()
        self._handle.call(lib.riffle_count_batches, may_read, byref(total), byref(left))
        return (None, None) if total.value == NO_LENGTH else (total.value, left.value)

    def _add_fields(self, fields: Sequence[str]) -> None:
        """For an adapter, so that its user need not know what it takes from a batch."""
        self._buffers.add(fields, self.info)

    def _begin(self) -> None:
        self._connect()
        _misuse.refuse_shared_checkpoint(self._shared_by)
        if not self._has_begun:
            self._metrics.restart_clock()
        self._has_begun = True

    def _note_checkpoint(self) -> None:
        """A local loader that gives no batch does no harm, as when rank 0 reads for all."""
        if self._is_local and (framework := _misuse.find_shared_checkpoint()):
            self._shared_by = framework
            if self._has_begun:
                _misuse.refuse_shared_checkpoint(framework)

    def _connect(self) -> None:
        """A loader that was opened before the process group compares itself with the others now."""
        if not self._found_rank:
            return
        _misuse.refuse_changed_rank(self._found_rank)
        if not self._ranks and (ranks := _opening.torch_ranks()):
            self._handle.check_process()
            with ranks.calling("begin with"):
                self._handle.call(lib.riffle_connect, ranks.address)
            self._ranks = ranks

    @contextlib.contextmanager
    def _collective_call(self, purpose: str) -> Iterator[None]:
        """Around a call in which the library may use torch.distributed."""
        self._connect()
        with self._ranks.calling(purpose) if self._ranks else contextlib.nullcontext():
            yield

    @property
    def position(self) -> int:
        """How many samples the whole job has been handed, or has passed over."""
        return self._handle.position()

    @property
    def tokens(self) -> int:
        """How many tokens those samples hold, each at the `seq_len` that it had."""
        return self.info.tokens

    def seek(self, position: int) -> None:
        """Goes to a sample, forward or back. On every rank."""
        self._handle.call(lib.riffle_seek, c_count("position", position))
        self._has_ended, self._was_placed = False, True

    def quiesce(self) -> None:
        """Keeps the loader off HDF5 and MPI until its next batch. On every rank."""
        self._handle.call(lib.riffle_quiesce)

    # Changing the stream, on every rank

    def set_weights(self, weights: Mapping[str, float]) -> None:
        """From the current position. A source that is left out gets 0."""
        changes.set_weights(self._handle, weights)
        self._has_ended = False

    def skip(self, first: int, count: int) -> None:
        """Passes over `count` samples from number `first`, now or when the stream gets there."""
        self._handle.call(lib.riffle_skip, c_count("first", first), c_count("count", count))

    def sync(self, stop: bool = False) -> changes.Decision:
        """Between optimizer steps: agrees on whether to stop, and applies the `control` file."""
        was_given_rank = not self._handle.is_on_comm and not self._found_rank
        if was_given_rank and (in_torch := rank_in_torch()):
            ranks = TorchRanks(*in_torch)
            with ranks.calling("sync"):
                return changes.sync(self._handle, stop, ranks.address)
        with self._collective_call("sync"):
            return changes.sync(self._handle, stop)

    def read_control(self) -> str | None:
        """For a trainer that broadcasts by itself: on one rank, a good, new edit of the file."""
        return changes.read_control(self._handle)

    def apply_control(self, text: str) -> None:
        self._handle.call(lib.riffle_control_apply, c_text(text))

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        """The state of the whole job, as one string. It is the same on every rank."""
        self._note_checkpoint()
        if self._step_start and (earlier := self._step_start.state_to_save()):
            return earlier
        text, size = ctypes.c_void_p(), ctypes.c_size_t()
        self._handle.call(lib.riffle_state_get, byref(text), byref(size))
        state = ctypes.string_at(text, size.value).decode()
        lib.riffle_state_free(text)
        return {"riffle": _NotToBeSaved(state) if self._is_idle() else state}

    def _is_idle(self) -> bool:
        """A middle pipeline stage knows the position only if it iterates like the others."""
        return not self.info.loads and self.stats().batches == 0

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from any rank's state, whatever rank count and batch size it had."""
        self._note_checkpoint()
        text = state.get("riffle") if isinstance(state, Mapping) else None
        text = text.encode() if isinstance(text, str) else text
        if not isinstance(text, bytes):
            raise CheckpointError("that is no state of a Riffle loader; pass what state_dict gave")
        with self._collective_call("restore"):
            self._handle.call(lib.riffle_state_set, text, len(text))
        self._has_ended, self._was_placed = False, True

    def claim_folder(self, folder: str | os.PathLike[str], step: int) -> None:
        """Takes a checkpoint folder over ahead of the first save. On every rank.

        A folder that a save would refuse is refused now, and changes reach the journal there as
        they are made. `step` is where the run stands.
        """
        self._handle.call(lib.riffle_claim_folder, c_text(folder), c_count("step", step))

    def save(
        self, folder: str | os.PathLike[str], step: int, *, on_this_rank: bool = False
    ) -> None:
        """Queues a checkpoint in Riffle's own files, and returns at once.

        With `on_this_rank`, this rank writes from now on even if it is not among the `writers`.
        """
        save = lib.riffle_save_on_this_rank if on_this_rank else lib.riffle_save
        self._handle.call(save, c_text(folder), c_count("step", step))

    def save_wait(self) -> None:
        """Returns once this rank's saves are durable."""
        self._handle.call(lib.riffle_save_wait)

    def restore(self, folder: str | os.PathLike[str], step: int | None = None) -> int:
        """Continues from that step of `save`, or from the newest. Returns the step."""
        wanted = NEWEST if step is None else c_count("step", step)
        with self._collective_call("restore"):
            self._handle.call(lib.riffle_restore, c_text(folder), wanted)
        self._has_ended, self._was_placed = False, True
        return self.info.restored_step

    # Looking at it

    @property
    def info(self) -> Info:
        struct = new_struct(Info)
        self._handle.call(lib.riffle_get_info, byref(struct))
        return copy_out(Info, struct)

    @property
    def sources(self) -> list[SourceInfo]:
        """In the order in which a batch's `sources` numbers them."""
        struct, found = new_struct(SourceInfo), []
        for number in range(self.info.source_count):
            self._handle.call(lib.riffle_get_source, number, byref(struct))
            found.append(copy_out(SourceInfo, struct))
        return found

    def stats(self) -> Statistics:
        names = [source.name for source in self.sources]
        arrays: dict[str, ctypes.Array[Any]] = {
            "source_tokens": (ctypes.c_uint64 * len(names))(),
            "source_epochs": (ctypes.c_double * len(names))(),
        }
        struct = new_struct(Statistics, **{key: ctypes.addressof(arrays[key]) for key in arrays})
        self._handle.call(lib.riffle_stats, byref(struct))
        by_name = {key: dict(zip(names, arrays[key], strict=True)) for key in arrays}
        return copy_out(Statistics, struct, **by_name)

    def metrics(self, prefix: str = "data/") -> dict[str, float]:
        """The statistics as one flat dict of numbers, to log. Rates are since the last call."""
        return {prefix + name: value for name, value in self._metrics.read(self).items()}

    def show(self, sample: int) -> trace.Sample:
        """Any sample of the stream, and where its pieces came from. The loader does not move."""
        return trace.show(self._handle, sample)

    def locate(
        self,
        source: str,
        *,
        token: int | None = None,
        document: int | None = None,
        end: int | None = None,
    ) -> trace.Hits:
        """The samples before `end` that hold a token of a source, or any token of a document."""
        return trace.locate(self._handle, source, token, document, end)

    # Its life

    def close(self) -> None:
        """Waits for queued saves and reads. On every rank."""
        self._handle.close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._handle.release()

    def __reduce__(self) -> NoReturn:
        raise UsageError(
            f"a loader cannot be copied or sent to another process: {_misuse.IN_ONE_PROCESS}. "
            "To save it, use state_dict()"
        )
