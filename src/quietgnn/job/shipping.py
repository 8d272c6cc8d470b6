"""Writes a `work_dir` for one machine, with only the rows of that machine's ranks."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from quietgnn.comm.agreement import differences
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import copy_without_features
from quietgnn.graph.shards import save_shard
from quietgnn.job.assembly import Assembly
from quietgnn.job.sources.shipped import FORMAT, Shipped, shipped_settings
from quietgnn.parallel.partitioned import Partitioned
from quietgnn.storage.artifacts import build_once, copy_artifact
from quietgnn.storage.manifests import MANIFEST, Manifest


def ship(job: Assembly, prepared: Path, ranks: Sequence[int], folder: Path) -> None:
    """Write the shipped `folder` of some ranks, from the prepared graph in `prepared`.

    Each part appears whole, and the manifest last, so a second try goes on where the first ended.
    """
    settings = shipped_settings(job.saved_config)
    manifest: Manifest = {"graph": prepared.name, "ranks": list(ranks)}
    if existing := Shipped.find(folder):
        same_data = manifest.items() <= existing.manifest.items()
        if not same_data or differences(existing.manifest["settings"], settings, "there", "now"):
            raise QuietGNNError(f"{folder} is another job's. Choose another --output.")
    elif (folder / "inputs").exists() and not _left_by(job, folder / "inputs"):
        raise QuietGNNError(
            f"{folder / 'inputs'} is there already, and is not this job's. Move it away, or "
            "choose another --output."
        )
    save_shards(job, ranks, folder)
    if partitioning := job.strategy.partitioning(job.setup.ranks):
        parts, name = partitioning
        folder_in = partial(job.setup.find_partitioner(name).folder, job.graph, parts)
        copy_artifact(folder_in(job.runtime.work_dir), folder_in(folder))
    copy_without_features(prepared, folder / "graphs" / prepared.name)
    job.save_inputs(folder / "inputs")
    manifest |= {"settings": settings, "reduction": job.reduction}
    build_once(folder / "shipment", FORMAT, lambda _: manifest)


def save_shards(job: Assembly, ranks: Sequence[int], work_dir: Path) -> None:
    """Write the feature rows that `ranks` read into `work_dir`, unless they are there."""
    for rank in ranks:
        shards = job.strategy.shards(job.setup.plain, rank)
        if job.setup.graph.stored_types and isinstance(job.strategy, Partitioned):
            shards += job.strategy.summed_shards(job.setup, rank)
        for shard in shards:
            save_shard(job.graph, shard, work_dir)


def _left_by(job: Assembly, inputs: Path) -> bool:
    """Tell whether these inputs were left by a try of this job that did not finish."""
    with tempfile.TemporaryDirectory() as scratch:
        job.save_inputs(Path(scratch, "inputs"))
        found, wanted = inputs / MANIFEST, Path(scratch, "inputs", MANIFEST)
        return found.is_file() and found.read_bytes() == wanted.read_bytes()
