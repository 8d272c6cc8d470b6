"""A job's bytes, from its own plans. Nothing is trained, and no feature value is read."""

from dataclasses import replace
from typing import Any

from quietgnn.comm.ledger import Traffic
from quietgnn.comm.runtime import Runtime
from quietgnn.config.components import build
from quietgnn.config.schema import Config
from quietgnn.graph.graph import TypedGraph
from quietgnn.job.assembly import assemble
from quietgnn.job.rank import make_runtime
from quietgnn.job.sources.shapes_only import ShapesOnly
from quietgnn.parallel.fullgraph.cagnet import CAGNET
from quietgnn.parallel.setup import Strategy
from quietgnn.planner.forecast import Cluster, Load
from quietgnn.planner.fullgraph import fullgraph_load
from quietgnn.planner.minibatch import resolve_setup, walk_sample
from quietgnn.planner.plan import plannable_strategy
from quietgnn.planner.sample import Sample
from quietgnn.tracking.console import Console
from quietgnn.training.summary import FORMAT, Summary


class _Counted(ShapesOnly):
    """The source of a job that is only counted, which is partitioned only if its plans ask."""

    def strategy(self, config: Config, graph: TypedGraph, runtime: Runtime) -> Strategy:
        return build(config.parallel)


def count_job(config: Config, console: Console) -> Summary:
    """Count a job's bytes, and return them as a summary whose one epoch is the mean of all."""
    ranks = config.ranks or 1
    cluster = Cluster(ranks, machines=1, bits_per_second=0, latency_seconds=0)
    strategy = plannable_strategy(config, ranks)
    runtime = replace(make_runtime(config), console=console)
    job = assemble(config, _Counted(), runtime)
    setup, model = job.setup, job.make_model()
    if isinstance(strategy, CAGNET):
        load = fullgraph_load(strategy, setup, model, cluster, runtime.bus, timed_rows=1)
        load = replace(load, basis="all")
    else:
        setup, cache_bytes = resolve_setup(strategy, setup, free_bytes=None)
        sample = Sample.for_counting(setup)
        counts = walk_sample(strategy, sample, model, cluster, cache_bytes).epoch
        load = Load(counts, setup.sampling.steps_per_epoch, basis=str(sample))
    epochs = [_epoch_record(load)]
    return {"format": FORMAT, "ranks": ranks, "counted": load.basis, "epochs": epochs}


def _epoch_record(load: Load) -> dict[str, Any]:
    """Return a load in the form of an epoch of a trained job's summary."""
    counts = {key: round(number) for key, number in load.counts.items()}
    write_bytes = {f"{key}_bytes": counts.get(key, 0) for key in ("updated", "written")}
    return {
        "steps": load.steps,
        "bytes": load.bytes,
        "fetches": Traffic(counts).fetches | write_bytes,
    }
