"""Saves a trainer's state from all ranks, keeps the last two checkpoints, and resumes from one."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.agreement import differences
from quietgnn.comm.runtime import Runtime
from quietgnn.errors import QuietGNNError
from quietgnn.storage.manifests import DamagedError, Manifest
from quietgnn.storage.migration import migrate_identity
from quietgnn.training import checkpoint_files as files
from quietgnn.training.checkpoint_files import Checkpoint
from quietgnn.training.loop import Snapshot, Trainer
from quietgnn.training.progress import Partial, Progress

_WIRE_PREFIX = "wire/"
"""Sets the trainer's `rank_state` apart from the cache's state, in a rank's history file."""


class Checkpoints:
    """A run's checkpoints. Every method is collective."""

    def __init__(
        self,
        root: Path,
        trainer: Trainer,
        identity: Mapping[str, Any],
        schedule: Any,
        cache: list[Any],
    ) -> None:
        """Note the settings that a checkpoint must share with this job.

        Args:
            root: The folder of the checkpoints. Each machine may have its own.
            trainer: The trainer whose state is saved and restored.
            identity: The settings that must be the same for a run to resume.
            schedule: The settings that must be the same for it to resume in mid-epoch.
            cache: The settings that must be the same too, for it to take up what its caches held.
        """
        self._root, self._trainer = root, trainer
        self._identity, self._schedule = identity, schedule
        self._cache = [schedule, cache]
        self._wire = [schedule, *trainer.rank_state_kind]
        self._kept: list[str] = []
        self.earlier: Manifest = {"seconds": 0.0, "counts": {}, "resumes": 0}
        """What the run had used before this process took it up."""

    def save(self, seconds: float) -> Path:
        """Write a checkpoint, delete all but the last two, and return its folder.

        `seconds` is how long this process has been at the job.
        """
        trainer, peers = self._trainer, self._trainer.runtime.peers
        progress = trainer.progress
        leads_machine = peers.rank == peers.machine_ranks[0]
        folder = self._root / files.checkpoint_name(len(progress.epochs), progress.partial.steps)
        if folder.name in self._kept:
            return folder
        if leads_machine:
            files.remove(folder)  # One that is damaged, or was never finished.
        peers.barrier()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            entries = [
                self._write_dense(folder) if leads_machine else [],
                self._write_rows(folder),
                self._write_history(folder),
            ]
        except OSError:
            # Only its own files, or another rank would fail for a different reason.
            for path in folder.glob("*.safetensors"):
                if path.stem.split("-")[1] == str(peers.rank):
                    path.unlink(missing_ok=True)
            raise
        dense, rows, histories, readings = zip(
            *peers.share([*entries, peers.ledger.read()]), strict=True
        )
        if leads_machine:
            used = {
                "seconds": self.earlier["seconds"] + seconds,
                "counts": peers.ledger.total([self.earlier["counts"], *readings]).counts,
                "resumes": self.earlier["resumes"],
            }
            manifest = {
                "identity": self._identity,
                "schedule": self._schedule,
                "task": trainer.task.details(),
                "used": used,
                "dense": list(chain.from_iterable(dense)),
                "rows": list(chain.from_iterable(rows)),
                "history": {"cache": self._cache, "wire": self._wire, "files": histories},
                "progress": {**vars(progress), "partial": asdict(progress.partial)},
            }
            files.finish(folder, manifest)
        peers.barrier()
        self._kept = [*self._kept[-1:], folder.name]
        if leads_machine:
            for name in set(files.checkpoint_names(self._root)) - set(self._kept):
                files.remove(self._root / name)
        return folder

    def resume(self) -> None:
        """Restore the trainer from the newest checkpoint that is whole on all ranks, if any is."""
        trainer, console = self._trainer, self._trainer.runtime.console
        wanted = {name: shard.ids for name, shard in trainer.loader.owned().items()}
        checkpoint = newest_intact(self._root, wanted, trainer.runtime, self._require_same_identity)
        if checkpoint is None:
            console.say(f"There is no checkpoint in {self._root}, so the run starts from the top.")
            return
        self._load(checkpoint)
        saved, used = checkpoint.manifest["progress"], checkpoint.manifest["used"]
        trainer.progress = Progress(**{**saved, "partial": Partial(**saved["partial"])})
        self.earlier = {**used, "resumes": used["resumes"] + 1}
        self._kept = [checkpoint.folder.name]
        console.say(f"Resuming from {checkpoint.folder}")
        if trainer.progress.partial.steps and checkpoint.manifest["schedule"] != self._schedule:
            console.say("The batches have changed, so the epoch that was cut short starts again.")
            trainer.progress.partial = Partial()
        self._load_history(checkpoint, len(saved["epochs"]))

    def _load_history(self, checkpoint: Checkpoint, epoch: int) -> None:
        """Restore this rank's cache and its trainer's own state, each if its settings match."""
        trainer, runtime = self._trainer, self._trainer.runtime
        history = checkpoint.manifest["history"]
        same_cache, same_wire = history["cache"] == self._cache, history["wire"] == self._wire
        if not (same_cache or same_wire) or not all(history["files"]):
            return
        cache_state, rank_state = {}, {}
        for name, values in checkpoint.history(runtime.peers.rank).items():
            if not name.startswith(_WIRE_PREFIX):
                cache_state[name] = values.numpy()
            elif same_wire:
                on_device = runtime.bus.to_device(values, "control")
                rank_state[name.removeprefix(_WIRE_PREFIX)] = on_device
        if same_wire:
            trainer.load_rank_state(rank_state)
        if same_cache and all(runtime.peers.share(bool(cache_state))):
            trainer.loader.load_cache_state(cache_state, epoch)

    def _require_same_identity(self, manifest: Manifest) -> None:
        """Raise if the checkpoint is that of a run with other settings."""
        saved = migrate_identity(manifest, self._identity)
        changed = differences(saved, self._identity, "in the checkpoint", "now")
        if changed:
            raise different_run(self._root.parent, changed)

    def _write_dense(self, folder: Path) -> list[files.Entry]:
        """Write the model, its optimizer's state and the best epoch's model to one file."""
        trainer, runtime = self._trainer, self._trainer.runtime
        parts = {
            "model": trainer.model.state_dict(),
            "adam": trainer.optimizer.state_dict(),
            "best": trainer.best.dense if trainer.best else {},
        }
        tensors = {
            f"{part}/{name}": runtime.bus.to_host(values, "control").clone()  # Weights may be tied.
            for part, state in parts.items()
            for name, values in state.items()
        }
        return [files.write_file(folder / f"dense-{runtime.peers.rank}.safetensors", tensors)]

    def _write_rows(self, folder: Path) -> list[files.Entry]:
        """Write the learned rows that this rank owns."""
        trainer = self._trainer
        entries = []
        for number, (name, shard) in enumerate(trainer.loader.owned().items()):
            tables = {"values": shard.values, "state": shard.state}
            if trainer.best:
                tables["best"] = trainer.best.rows[name]
            stem = folder / f"rows-{trainer.runtime.peers.rank}-{number}"
            entries += files.write_rows(stem, name, shard.ids, tables)
        return entries

    def _write_history(self, folder: Path) -> files.Entry | None:
        """Write this rank's cache state and its trainer's own state, if it has either."""
        trainer, runtime = self._trainer, self._trainer.runtime
        cache_state = trainer.loader.cache_state()
        tensors = {name: torch.tensor(array) for name, array in cache_state.items()}
        for name, values in trainer.rank_state().items():
            tensors[_WIRE_PREFIX + name] = runtime.bus.to_host(values, "control")
        path = folder / f"history-{runtime.peers.rank}.safetensors"
        return files.write_file(path, tensors) if tensors else None

    def _load(self, checkpoint: Checkpoint) -> None:
        """Restore the model, the optimizer, the learned rows and the best epoch's snapshot."""
        trainer = self._trainer
        trainer.model.load_state_dict(checkpoint.dense("model"))
        trainer.optimizer.load_state_dict(checkpoint.dense("adam"))
        best_dense = checkpoint.dense("best")
        trainer.best = Snapshot(best_dense, {}) if best_dense else None
        with trainer.loader.rewriting() as owned:
            for name, shard in owned.items():
                tables = {"values": shard.values, "state": shard.state}
                if trainer.best:
                    tables["best"] = trainer.best.rows[name] = torch.empty(shard.values.shape)
                for saved in checkpoint.rows(name, shard.ids):
                    _copy_shared_rows(saved, shard.ids, tables)


def different_run(folder: Path, changed: str) -> QuietGNNError:
    """Return the error for a folder that holds another run. `changed` says what differs."""
    return QuietGNNError(
        f"{folder} holds a different run: {changed}. Give the settings in its config.yaml, or "
        "choose another run_dir."
    )


def _copy_shared_rows(
    saved: Mapping[str, Tensor], ids: np.ndarray, tables: Mapping[str, Tensor]
) -> None:
    """Copy the saved rows that are among the ascending `ids` to their places in `tables`."""
    places = np.searchsorted(ids, saved["ids"].numpy()).clip(max=len(ids) - 1)
    is_shared = ids[places] == saved["ids"].numpy()
    for name, table in tables.items():
        table[places[is_shared]] = saved[name][is_shared]


def newest_intact(
    root: Path,
    wanted: Mapping[str, np.ndarray | None],
    runtime: Runtime,
    check: Callable[[Manifest], None] = lambda manifest: None,
) -> Checkpoint | None:
    """Return the newest checkpoint that is intact on all ranks, or None if there is none.

    A damaged one is passed over with a warning. If all are damaged, this raises. Collective.

    Args:
        root: The folder of the checkpoints.
        wanted: By type, the ids of the rows that this rank will read, or None for all rows.
        runtime: This rank's peers and console.
        check: Called with each manifest before its files are verified. It may raise.
    """
    peers = runtime.peers
    faults = []
    names = set(chain.from_iterable(peers.share(files.checkpoint_names(root))))
    for name in sorted(names, key=files.position, reverse=True):
        manifest, rank_faults = _verified_manifest(root / name, wanted, runtime, check)
        if rank_faults:
            faults.append(rank_faults[0])
        elif manifest is not None:
            for fault in faults:
                runtime.console.warn(f"{fault}. Using the checkpoint before it.")
            return Checkpoint(root / name, manifest)
    if faults:
        raise QuietGNNError(
            f"No checkpoint can be used: {'; '.join(faults)}. If the run was on machines with "
            "separate folders, and the ranks have changed, copy their checkpoints together."
        )
    return None


def _verified_manifest(
    folder: Path,
    wanted: Mapping[str, np.ndarray | None],
    runtime: Runtime,
    check: Callable[[Manifest], None],
) -> tuple[Manifest | None, list[str]]:
    """Return a checkpoint's manifest, and the damage that any rank finds in it. Collective.

    A checkpoint that was never finished has no manifest. See `newest_intact` for the arguments.
    """
    peers = runtime.peers
    manifest, fault = None, None
    try:
        manifest = files.read_finished(folder)
    except DamagedError as error:
        fault = error.fault
    # Any machine's manifest proves that all had written their files.
    has_manifest = peers.share(manifest is not None)
    if any(has_manifest):
        holder = has_manifest.index(True)
        manifest = peers.share(manifest if peers.rank == holder else None)[holder]
        fault = None
        check(manifest)
        try:
            Checkpoint(folder, manifest).verify(wanted, peers.rank)
        except DamagedError as error:
            fault = error.fault
    return manifest, list(filter(None, peers.share(fault)))
