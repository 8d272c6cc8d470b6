"""RapidGNN's baseline: stock DistDGL on one Linux host's CPUs, training mean GraphSAGE.

DistDGL takes parts that share an address or /dev/shm for one machine, and crashes. So each part
gets network and mount namespaces of its own, behind one private router that can be shaped.
It gets our allocator setting, and unless `train.prefetch` is 0, a sampler process for each trainer.
"""

import os
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.nn import functional

from quietgnn.config.schema import Config
from quietgnn.graph.dgl_adapter import import_dgl
from quietgnn.job.rank import make_runtime
from quietgnn.job.sources.fresh import Fresh
from quietgnn.launch.shaping import throttle_command
from quietgnn.reproduce.baselines.launch import read_job, write_result
from quietgnn.sampling.dgl import to_dgl
from quietgnn.units import parse_rate

dgl = import_dgl()
_NET = "10.77.0"
"""The private network. Rank r has the address that ends in r + 1, and the router .254."""
_THIS_COMMAND = [sys.executable, "-m", "quietgnn.reproduce.baselines.distdgl", *sys.argv[1:]]
"""The command that started this process."""


class Sage(torch.nn.Module):
    """Two layers of mean GraphSAGE, made of DGL's own `SAGEConv`."""

    def __init__(self, features: int, classes: int, config: Config) -> None:
        super().__init__()
        hidden, dropout = config.model.hidden, config.model.dropout
        self.first = dgl.nn.SAGEConv(features, hidden, "mean", activation=torch.relu)
        self.second = dgl.nn.SAGEConv(hidden, classes, "mean", feat_drop=dropout)

    def forward(self, blocks: list[Any], rows: torch.Tensor) -> torch.Tensor:
        return self.second(blocks[1], self.first(blocks[0], rows))


def _run_commands(*commands: str) -> None:
    """Run each command in turn, without a shell, and raise if one fails."""
    for command in commands:
        subprocess.run(command.split(), check=True, stdout=sys.stderr)


def _read_counters() -> np.ndarray:
    """Wait for every rank, and return the clock and the bytes that this machine has sent."""
    dist.barrier()
    # An interface's line has eight counters of what it received, and then the bytes that it sent.
    sent = Path("/proc/net/dev").read_text().split("eth0:")[1].split()[8]
    dist.barrier()  # No peer may make our server send before the counter is read.
    return np.array([time.perf_counter(), int(sent)])


@torch.no_grad()
def _accuracy(model: torch.nn.Module, batches: Any, features: Any, labels: Any) -> float:
    """Return the share of all ranks' seeds that the model gets right. Collective."""
    model.eval()
    counts = torch.zeros(2)
    for inputs, seeds, blocks in batches:
        right = model(blocks, features[inputs]).argmax(1) == labels[seeds]
        counts += torch.tensor([right.sum(), len(right)])
    model.train()
    dist.all_reduce(counts)
    return float(counts[0] / counts[1])


def _train(config: Config, work: Path, rank: int, ranks: int) -> None:
    """Train as one of DistDGL's clients. Rank 0 writes the epochs' records. Collective."""
    dgl.distributed.initialize(str(work / "hosts"))
    dist.init_process_group("gloo", f"tcp://{_NET}.1:29500", rank=rank, world_size=ranks)
    torch.manual_seed(config.seed * ranks + rank)
    dgl.seed(config.seed * ranks + rank)
    graph = dgl.distributed.DistGraph("graph")
    features, labels = graph.ndata["features"], graph.ndata["labels"]

    def loader(split: str, fanout: list[int]) -> Any:
        seeds = dgl.distributed.node_split(graph.ndata[split], graph.get_partition_book())
        sampler, size = dgl.dataloading.NeighborSampler(fanout), config.train.batch_size
        return dgl.dataloading.DistNodeDataLoader(
            graph, seeds, sampler, batch_size=size, shuffle=True
        )

    training, held_out = loader("train", config.train.fanout), {}
    if config.train.evaluate:
        fanout = config.train.eval_fanout or config.train.fanout
        held_out = {"val": loader("validation", fanout), "test": loader("test", fanout)}
    classes = int(labels[0 : len(labels)].max()) + 1
    model = torch.nn.parallel.DistributedDataParallel(Sage(features.shape[1], classes, config))
    optimizer = torch.optim.Adam(model.parameters(), config.train.lr)
    epochs: list[dict[str, Any]] = []
    for _ in range(config.train.epochs):
        start = _read_counters()
        loss_sum, num_seeds, steps = 0.0, 0, 0
        for inputs, seeds, blocks in islice(training, config.train.steps_per_epoch):
            optimizer.zero_grad()
            loss = functional.cross_entropy(model(blocks, features[inputs]), labels[seeds])
            loss.backward()
            optimizer.step()
            loss_sum += loss.item() * len(seeds)
            num_seeds += len(seeds)
            steps += 1
        seconds, sent = _read_counters() - start
        totals = torch.tensor([loss_sum, num_seeds, sent], dtype=torch.float64)
        dist.all_reduce(totals)
        total_loss, total_seeds, total_sent = totals.tolist()
        epochs.append(
            {
                "loss": total_loss / total_seeds,
                "seconds": seconds,
                "steps": steps,
                "seeds": int(total_seeds),
                "bytes": {"peer": {"all": int(total_sent)}},
            }
        )
        for name, batches in held_out.items():
            epochs[-1][f"{name}_accuracy"] = _accuracy(model.module, batches, features, labels)
    if rank == 0:
        write_result(work, "cpu", epochs)
    dist.destroy_process_group()


def _run_machine(config: Config, work: Path, rank: int, ranks: int) -> None:
    """Connect this rank's namespace to the router's, start its graph server, and train."""
    _run_commands(
        "mount -t tmpfs shm /dev/shm",
        f"ip link add eth0 type veth peer name port{rank} netns 1",
        f"nsenter -t 1 -n ip link set port{rank} master hub up",
        "ip link set lo up",
        f"ip addr add {_NET}.{rank + 1} peer {_NET}.254 dev eth0",
        "ip link set eth0 up",
        f"ip route add {_NET}.0/24 via {_NET}.254",
    )
    role = {"DGL_ROLE": "server", "DGL_SERVER_ID": str(rank)}
    server = [sys.executable, "-c", "import dgl; dgl.distributed.initialize('')"]
    subprocess.Popen(server, env=os.environ | role)
    _train(config, work, rank, ranks)


def _load_graph(config: Config) -> Any:
    """Return the job's graph as DGL's, with its features, labels and the masks of its sets."""
    typed = Fresh().graph(config, make_runtime(config))
    sources, targets = to_dgl(typed).edges()
    graph = dgl.graph((sources.long(), targets.long()), num_nodes=len(typed.target.labels))
    graph.ndata["features"] = torch.tensor(typed.features[typed.target.node_type][:])
    graph.ndata["labels"] = torch.tensor(typed.target.labels).long()
    for name, nodes in typed.split._asdict().items():
        graph.ndata[name] = torch.isin(graph.nodes(), torch.tensor(nodes))
    return graph


def _partition(graph: Any, ranks: int, work: Path) -> None:
    """Cut the graph into a part for each rank with DGL's METIS, and write the parts to `work`.

    METIS corrupts its heap on repeated edges, so it is shown each edge once. The parts keep all.
    """
    module = dgl.distributed.partition
    metis = dgl.metis_partition_assignment

    def metis_without_repeats(multigraph: Any, *arguments: Any, **options: Any) -> Any:
        return metis(dgl.to_simple(multigraph), *arguments, **options)

    module.metis_partition_assignment = metis_without_repeats
    module.partition_graph(graph, "graph", ranks, str(work), balance_ntypes=graph.ndata["train"])


def _run_router(config: Config, work: Path, ranks: int, bits_per_second: float | None) -> None:
    """Partition the graph, route between a machine for each rank, and exit when they have ended.

    If one of them fails, exit at once.
    """
    if os.getpid() != 1:
        sys.exit("The router must be in namespaces of its own.")
    _partition(_load_graph(config), ranks, work)
    (work / "hosts").write_text("".join(f"{_NET}.{rank + 1} 30050\n" for rank in range(ranks)))
    _run_commands(
        "ip link add hub type bridge",
        f"ip addr add {_NET}.254/24 dev hub",
        "ip link set hub up",
        "sysctl -q net.ipv4.ip_forward=1",
        "sysctl -q net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.hub.send_redirects=0",
    )
    if bits_per_second:
        _run_commands(throttle_command("hub", bits_per_second))
    samplers = min(1, config.train.prefetch)
    os.environ.update(
        DGL_DIST_MODE="distributed",
        DGL_ROLE="client",
        DGL_NUM_SERVER="1",
        DGL_NUM_SAMPLER=str(samplers),
        DGL_NUM_CLIENT=str(ranks * (1 + samplers)),
        DGL_IP_CONFIG=str(work / "hosts"),
        DGL_CONF_PATH=str(work / "graph.json"),
        GLOO_SOCKET_IFNAME="eth0",
    )
    machines = [
        subprocess.Popen(
            ["unshare", "-nm", *_THIS_COMMAND], env=os.environ | {"PEER_RANK": str(rank)}
        )
        for rank in range(ranks)
    ]
    while True:
        codes = [machine.poll() for machine in machines]  # None for one that is still running.
        if any(codes):
            sys.exit(f"The trainers exited with {codes}.")
        if None not in codes:
            sys.exit(0)
        time.sleep(0.5)


def main() -> None:
    """Run as the router, or as one machine if the router has started this process."""
    config, work = read_job()
    ranks = config.ranks or 1
    if "PEER_RANK" in os.environ:
        _run_machine(config, work, int(os.environ["PEER_RANK"]), ranks)
    else:
        _run_router(config, work, ranks, parse_rate(config.link or ""))


if __name__ == "__main__":
    main()
