"""The `prepare` command: everything that training would make once, in one process and no GPU."""

import os
from collections.abc import Sequence

import torch

from quietgnn.comm.peers import Peers
from quietgnn.config.components import build
from quietgnn.config.compose import Job
from quietgnn.job.build import (
    make_graph,
    make_reduced,
    make_runtime,
    make_setup,
)
from quietgnn.job.run import describe


def prepare(jobs: Sequence[Job]) -> None:
    for config in (job.config for job in jobs):
        strategy = build(config.parallel)
        ranks = config.ranks or int(os.environ.get("WORLD_SIZE", strategy.default_ranks))
        strategy.check(ranks)
        runtime = make_runtime(config, Peers(), torch.device("cpu"))
        graph = make_graph(config, runtime)
        runtime.console.say(describe(config.dataset.name, graph))
        graph, _ = make_reduced(config, graph, ranks, runtime)
        strategy.prepare(make_setup(config, graph, ranks, runtime))
        runtime.console.say(f"Ready for {ranks} rank(s), in {runtime.work_dir}")
