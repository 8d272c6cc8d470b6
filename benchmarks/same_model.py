"""One arm of `loader_time`: PyG's stock GraphSAGE, fed by one loader or the other.

It imports QuietGNN only for that arm, as PyG's sampler may live in an environment of its own.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE, to_hetero

Batches = Iterator[tuple[Any, Callable[[], object]]]
"""Each with what updates its learned rows."""


def neighbor_loader(job: Mapping[str, Any]) -> Batches:
    data, target = HeteroData(), job["target"]
    arrays = {name: torch.from_numpy(array) for name, array in np.load(job["arrays"]).items()}
    tables = torch.nn.ModuleDict()
    for name, nodes in job["nodes"].items():
        data[name].num_nodes = nodes
        if name in job["widths"]:
            data[name].x = arrays.pop(f"x {name}")
        else:
            tables[name] = torch.nn.Embedding(nodes, job["hidden"], sparse=True)
    for number, relation in enumerate(job["relations"]):
        data[tuple(relation)].edge_index = arrays.pop(f"edges {number}").long()
    data[target].y, seeds = arrays["labels"].long(), arrays["seeds"].long()
    optimizers = [
        torch.optim.SparseAdam(own.parameters(), job["sparse_lr"]) for own in tables.values()
    ]

    def update() -> None:
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    if len(job["nodes"]) == len(job["relations"]) == 1:
        data = data.to_homogeneous(add_node_type=False, add_edge_type=False)
    nodes = (target, seeds) if isinstance(data, HeteroData) else seeds
    loader = NeighborLoader(
        data, job["fanout"][::-1], input_nodes=nodes, batch_size=job["batch_size"]
    )
    for batch in (own for _ in count() for own in loader):
        for name, table in tables.items():
            batch[name].x = table(batch[name].n_id)
        yield batch, update


def our_loader(job: Mapping[str, Any]) -> Batches:
    import quietgnn

    loader = quietgnn.Loader(job["dataset"], *job["overrides"])
    for batch in (own for epoch in count() for own in loader.batches("train", epoch)):
        yield batch.to_pyg(), lambda: loader.step(batch)  # noqa: B023


def serve(job: Mapping[str, Any], batches: Batches) -> None:
    """A step for each line of input."""
    model, target = GraphSAGE(-1, job["hidden"], len(job["fanout"]), job["classes"]), job["target"]
    if typed := len(job["nodes"]) > 1 or len(job["relations"]) > 1:
        model = to_hetero(model, (list(job["nodes"]), list(map(tuple, job["relations"]))))
    optimizer = torch.optim.Adam(model.parameters(), job["lr"])
    for _ in sys.stdin:
        times = [time.perf_counter()]
        data, update = next(batches)
        times.append(time.perf_counter())
        out = (
            model(data.x_dict, data.edge_index_dict)[target]
            if typed
            else model(data.x, data.edge_index)
        )
        seeds = data[target] if typed else data
        functional.cross_entropy(out[: seeds.batch_size], seeds.y[: seeds.batch_size]).backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter())
        update()
        times.append(time.perf_counter())
        record = {
            "seconds": times[-1] - times[0],
            "edges": data.num_edges,
            "peak": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            "phases": dict(
                zip(("batch", "model", "learned rows"), np.diff(times).tolist(), strict=True)
            ),
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    serve(given, our_loader(given) if sys.argv[2] == "quietgnn" else neighbor_loader(given))
