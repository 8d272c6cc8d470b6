"""The peer on several ranks: PyG's GraphSAGE under DistributedDataParallel, as its guide advises.

Every rank holds the whole graph with all its features, so only gradients travel. `race` runs this
file as a script, in an environment that has pyg-lib and need not have QuietGNN.
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE


def _scores(model: torch.nn.Module, batch: Any) -> torch.Tensor:
    """Return the seeds' scores. Each layer computes only the nodes that the next one reads."""
    trimming = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    return model(batch.x, batch.edge_index, **trimming)[: batch.batch_size]


@torch.no_grad()
def _accuracy(model: torch.nn.Module, loader: NeighborLoader) -> float:
    """Return the share of all ranks' seeds that the model gets right. Collective."""
    counts = torch.zeros(2)
    for batch in loader:
        right = _scores(model.eval(), batch).argmax(1) == batch.y[: batch.batch_size]
        counts += torch.tensor([right.sum(), len(right)])
    dist.all_reduce(counts)
    return float(counts[0] / counts[1])


def _train(rank: int, job: dict[str, Any], folder: Path) -> None:
    """Train as one rank. Rank 0 writes each epoch's seconds and accuracies. Collective."""
    ranks = job["ranks"]
    dist.init_process_group("gloo", f"file://{folder}/ranks", rank=rank, world_size=ranks)
    torch.manual_seed(job["seed"] * ranks + rank)
    arrays = {name: torch.from_numpy(x) for name, x in np.load(folder / "graph.npz").items()}
    data = Data(x=arrays["features"], edge_index=arrays["edges"], y=arrays["labels"])

    def loader(seeds: torch.Tensor, shuffle: bool = False) -> NeighborLoader:
        options = {"batch_size": job["batch_size"], "shuffle": shuffle, "is_sorted": True}
        return NeighborLoader(data, job["fanout"][::-1], seeds[rank::ranks], **options)

    # All ranks must take the same number of steps.
    training = loader(arrays["train"][: len(arrays["train"]) // ranks * ranks], shuffle=True)
    held_out = {"val": loader(arrays["validation"]), "test": loader(arrays["test"])}
    sizes = data.num_features, job["hidden"], len(job["fanout"]), int(arrays["labels"].max()) + 1
    model = DistributedDataParallel(GraphSAGE(*sizes, dropout=job["dropout"]))
    optimizer = torch.optim.Adam(model.parameters(), job["lr"], fused=True)
    epochs = []
    for _ in range(job["epochs"]):
        model.train()
        dist.barrier()
        start = time.perf_counter()
        for batch in training:
            optimizer.zero_grad()
            functional.cross_entropy(_scores(model, batch), batch.y[: batch.batch_size]).backward()
            optimizer.step()
        dist.barrier()
        record = {"seconds": time.perf_counter() - start}
        for name, batches in held_out.items():
            record[f"{name}_accuracy"] = _accuracy(model.module, batches)
        epochs.append(record)
    if rank == 0:
        (folder / "epochs.json").write_text(json.dumps(epochs))
    with suppress(RuntimeError):  # A peer that has passed the barrier may hang up on it.
        dist.barrier()
    os._exit(0)  # A rank can hang for ever while it closes its connections.


if __name__ == "__main__":
    description = json.loads(sys.argv[1])
    spawn(_train, (description, Path(sys.argv[2])), description["ranks"])
