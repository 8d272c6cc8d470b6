"""`summary.json`, and the lines that say the same to a person."""

import json
import os
import platform
import resource
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from quietgnn import __version__
from quietgnn.tracking.console import Console
from quietgnn.training.loop import Fit, Record, Trainer
from quietgnn.units import format_bytes

FORMAT = 1
Summary = dict[str, Any]


def summarize(
    trainer: Trainer,
    fit: Fit,
    test_accuracy: float | None,
    seconds: float,
    energy: Mapping[str, float | None],
) -> Summary:
    """`energy` is this rank's. Collective."""
    peers, device = trainer.runtime.peers, trainer.runtime.link.device
    own = [peers.ledger.read(), peak_resident_bytes(), energy]
    readings, peaks, energies = zip(*peers.share(own), strict=True)
    used = {name: [part[name] for part in energies] for name in energy}
    traffic = peers.ledger.total(readings)
    return {
        "format": FORMAT,
        "ranks": peers.size,
        "metric": "micro-F1" if trainer.graph.task.multi_label else "accuracy",
        "val_accuracy": fit.epochs[fit.best_epoch]["val_accuracy"],
        "test_accuracy": test_accuracy,
        "best_epoch": fit.best_epoch,
        "seconds": seconds,
        "bytes": traffic.totals,
        "messages": traffic.messages,
        "peak_resident_bytes": max(peaks),
        "machines": len(peers.machines),
        "energy": {name: None if None in parts else sum(parts) for name, parts in used.items()},
        **trainer.algorithm.details,
        "hardware": {
            "device": device.type,
            "name": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else platform.machine(),
            "cores": os.cpu_count(),
            "threads_per_rank": torch.get_num_threads(),
        },
        "versions": {
            "quietgnn": __version__,
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in ("torch", "numba", "numpy")},
        },
        "epochs": fit.epochs,
    }


def peak_resident_bytes() -> int:
    """Over this process's life, mapped files and shared tables included."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def write_summary(summary: Summary, path: Path) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(summary, indent=1) + "\n")
    draft.replace(path)


def epoch_line(epoch: int, epochs: int, record: Record) -> str:
    parts = [f"Epoch {epoch + 1:{len(str(epochs))}}/{epochs}", f"loss {record['loss']:.4f}"]
    if record["val_accuracy"] is not None:
        parts.append(f"validation {record['val_accuracy']:.2%}")
    parts.append(f"{record['seconds']:.2f} s")
    parts += [f"{link} {format_bytes(sum(n.values()))}" for link, n in record["bytes"].items()]
    return "  ".join(parts)


def print_closing_table(summary: Summary, console: Console) -> None:
    epochs = summary["epochs"]
    seconds = sum(epoch["seconds"] for epoch in epochs) / len(epochs)
    rows = [
        [f"{name} {summary['metric']}", "", f"{summary[key]:.2%}"]
        for name, key in (("validation", "val_accuracy"), ("test", "test_accuracy"))
        if summary[key] is not None
    ]
    rows.append(["time", f"{seconds:.2f} s", f"{summary['seconds']:.1f} s"])
    for link, total in summary["bytes"].items():
        mean = sum(sum(epoch["bytes"][link].values()) for epoch in epochs) / len(epochs)
        rows.append([f"{link} bytes", format_bytes(mean), format_bytes(total)])
    energy = summary["energy"]
    joules = [
        f"{part.upper()} {energy[f'{part}_joules']:.0f} J"
        for part in ("cpu", "gpu")
        if energy[f"{part}_joules"] is not None
    ]
    rows.append(["CPU time", "", f"{energy['cpu_seconds']:.1f} s"])
    rows.append(["energy", "", ", ".join(joules) or "not measured"])
    title = f"Result, with the model of epoch {summary['best_epoch'] + 1}"
    console.table(title, ["", "an epoch", "whole run"], rows)
    if summary["hardware"]["device"] == "cpu":
        console.say("Host bytes are what a GPU would move. On CPU, cutting them saves no time.")
