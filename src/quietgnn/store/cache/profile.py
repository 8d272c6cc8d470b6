"""How often each row is read and updated, counted by sampling the run's own first epochs."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from quietgnn.sampling.batches import Sampling
from quietgnn.sampling.prefetch import Prefetcher
from quietgnn.sampling.schedule import Step
from quietgnn.storage import spill
from quietgnn.storage.artifacts import artifact_path, build_once, map_array
from quietgnn.storage.manifests import Manifest
from quietgnn.tracking.console import Console

FORMAT = 1
_ENOUGH_STEPS = 256
"""The number of steps that a default profile reaches, in whole epochs."""
_MAX_THREADS = 8


@dataclass(frozen=True)
class Profile:
    """How often each row is read and updated, over the profiled epochs."""

    epochs: int
    steps: int
    """The number of steps in each epoch."""
    reads: Mapping[str, np.ndarray]
    """The number of batches that read each node, over all ranks and profiled epochs, by type."""
    updates: Mapping[str, np.ndarray]
    """The number of steps in which any rank read each node. A step's updates merge into one."""


def default_epochs(steps_per_epoch: int, training_epochs: int) -> int:
    """Return enough epochs to tell hot rows from lucky ones, but no more than will be trained."""
    return min(training_epochs, -(-_ENOUGH_STEPS // steps_per_epoch))


def make_profile(
    sampling: Sampling, epochs: int, work_dir: Path, console: Console, rank: int | None = None
) -> Profile:
    """Return the profile of one `rank`'s batches, or of all ranks'. It is kept in `work_dir`."""
    graph = sampling.sampler.topology.graph
    batches = [type(sampling.sampler).__name__, sampling.schedule.key, list(sampling.fanout), rank]
    inputs: list[object] = [FORMAT, graph.key, graph.target.split_name, batches, epochs]
    inputs += [*sampling.seeding.key, *sampling.sampler_version]
    if graph.stored_types:
        inputs += [graph.stored_types, graph.hops(len(sampling.fanout))[0]]
    folder = artifact_path(work_dir, "profiles", graph.label, inputs)
    if not folder.exists():
        console.say(f"Profiling row accesses over {epochs} epoch(s), once")
    build = partial(_count_accesses, sampling, epochs, console, rank)
    types = build_once(folder, FORMAT, build)["types"]
    reads = {name: map_array(folder / f"reads_{i}.npy") for i, name in enumerate(types)}
    updates = {name: map_array(folder / f"updates_{i}.npy") for i, name in enumerate(types)}
    return Profile(epochs, sampling.steps_per_epoch, reads, updates)


def _count_accesses(
    sampling: Sampling, epochs: int, console: Console, rank: int | None, folder: Path
) -> Manifest:
    """Sample the first `epochs`, and save each node's reads and updates in `folder`."""

    def inputs_by_rank(step: Step) -> list[Mapping[str, np.ndarray]]:
        ranks = range(len(step.seeds)) if rank is None else [rank]
        return [sampling.inputs(step, each) for each in ranks]

    graph = sampling.sampler.topology.graph
    types = graph.input_tables(len(sampling.fanout))
    reads = {name: spill.zeros(graph.num_nodes[name], np.int32) for name in types}
    updates = {name: spill.zeros(len(counts), np.int32) for name, counts in reads.items()}
    steps = (step for epoch in range(epochs) for step in sampling.steps(epoch))
    # For a joint profile the machine's other ranks are waiting, so their cores are free.
    threads = min(os.cpu_count() or 1, _MAX_THREADS) if rank is None else 1
    with closing(Prefetcher(threads, threads)) as pool, pool.map(inputs_by_rank, steps) as sampled:
        for batches in console.track(sampled, "Profiling", epochs * sampling.steps_per_epoch):
            for name in batches[0]:
                for sources in batches:
                    reads[name][sources[name]] += 1
                # An id that is repeated in one such assignment is incremented once.
                updates[name][np.concatenate([sources[name] for sources in batches])] += 1
    for i, name in enumerate(reads):
        np.save(folder / f"reads_{i}.npy", reads[name])
        np.save(folder / f"updates_{i}.npy", updates[name])
    return {"types": list(reads), "epochs": epochs}
