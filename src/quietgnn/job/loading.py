"""A job that ends at the loader, as its model and its loop are the user's."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from quietgnn.comm.agreement import agree
from quietgnn.comm.peers import Peers
from quietgnn.config.components import build
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.job.agreement import agree_on_config
from quietgnn.job.assembly import assemble
from quietgnn.job.rank import make_runtime, select_device, select_kernels
from quietgnn.job.resolve import resolve
from quietgnn.job.settling import stores_sums
from quietgnn.loader.extras import Extras
from quietgnn.loader.loader import BatchLoader
from quietgnn.parallel.sampled import Sampled
from quietgnn.parallel.setup import Setup
from quietgnn.storage.locks import waiting_at_most


@contextmanager
def open_loader(composed: Config, world: Peers) -> Iterator[tuple[Setup, BatchLoader]]:
    """Yield a job's set-up, and its loader of dense rows. Collective."""
    agree_on_config(world, composed)
    _require_loadable(composed, world.size)
    device, timeout = select_device(composed.device), composed.train.timeout_seconds
    agree(world, {"the device": device.type}, "Type device=cpu or device=cuda.")
    with world.channel(device, timeout) as peers, select_kernels(composed, device).active():
        with waiting_at_most(timeout):
            config, source = resolve(composed, peers)
            job = assemble(config, source, make_runtime(config, peers, device), for_loader=True)
            assert isinstance(job.strategy, Sampled)
            setup = job.strategy.scheduled(job.setup)
            setup.sampling.sampler.disjoint = True
            loader, _ = job.strategy.loader(setup, Extras(dense=True))
        with closing(loader):
            yield setup, loader
        peers.barrier()  # Nobody hangs up while another is still receiving.


def _require_loadable(config: Config, ranks: int) -> None:
    """Refuse the options that need our own model, loop or workers."""
    strategy = build(config.parallel)
    if not isinstance(strategy, Sampled):
        raise QuietGNNError(
            f"parallel={config.parallel.name} has no mini-batches to load. Type parallel=data, "
            "partitioned or coded."
        )
    if strategy.pushdown:
        raise QuietGNNError(
            "parallel.pushdown hands the first layer means in place of rows, which only QuietGNN's "
            "own layers can take. Remove it."
        )
    if stores_sums(config):
        raise QuietGNNError(
            "Stored sums serve only QuietGNN's own layers, and a loader gives rows and edges. "
            "Remove train.first_layer and model."
        )
    if config.train.sync_every > 1:
        raise QuietGNNError(
            "train.sync_every is for QuietGNN's own loop, as a loader exchanges no dense "
            "parameters. Remove it."
        )
    if config.init_from:
        raise QuietGNNError("init_from is for QuietGNN's own loop. Use loader.load_state_dict.")
    if config.ranks not in (None, ranks):
        raise QuietGNNError(
            f"ranks={config.ranks}, but there are {ranks}, and a loader starts none. Remove it, "
            f"and start the script with torchrun --nproc-per-node {config.ranks}."
        )
    strategy.check(ranks)
