"""A short measurement of one batch's computation. No weight changes."""

import statistics
import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.bus import Bus
from quietgnn.graph.absent import AbsentRows
from quietgnn.graph.row_files import RowFile, mapped_file
from quietgnn.graph.sparse import SparseRows
from quietgnn.kernels.adam import adam_step, state_width
from quietgnn.kernels.aggregate import gather
from quietgnn.kernels.backend import selection
from quietgnn.kernels.memory import as_tensor
from quietgnn.kernels.rows import Rows
from quietgnn.models.network import Network
from quietgnn.parallel.setup import Setup
from quietgnn.planner.sample import typical_step
from quietgnn.planner.walk import rows_read
from quietgnn.sampling.view import View

_REPEATS = 3
"""How many passes are timed, after one that warms up."""
_PROBED_ROWS = 4096
_NOMINAL_DISK_SPEED = 4e8
"""The bytes a second that a disk is taken to deliver, where there is no file to time."""


class BatchProbe(NamedTuple):
    """What one batch's computation costs."""

    seconds: float
    """The time of the forward pass, the backward pass and the embeddings' update."""
    rows: int
    """The number of source rows that the batch's blocks read."""
    kept_bytes: int
    """The memory of what the backward pass needs, and of the input rows."""


class _LearnedRows(NamedTuple):
    """Stand-ins for a batch's embeddings of one type, and for their Adam state."""

    values: Rows
    state: Rows


_probes: dict[str, BatchProbe] = {}
"""The measurements so far, by all that bears on them."""


def probe_batch(setup: Setup, model: Network, bus: Bus) -> BatchProbe:
    """Return the cost of one full batch on the device of `bus`.

    Settings that compute alike share one measurement, so that its noise does not rank them.
    """
    graph, sampling = setup.graph, setup.sampling
    tables = [(table.shape, table.dtype) for table in graph.features.values()]
    batch = sampling.fanout, sampling.schedule.batch_size, setup.ranks, graph.target.split_name
    key = repr(
        [
            graph.key,
            tables,
            graph.also_learned,
            graph.stored_types,
            model,
            setup.shape,
            type(sampling.sampler),
            sampling.sampler_version,
            batch,
            sampling.seeding.key,
            torch.get_num_threads(),
            bus.device,
            selection().settings,
        ]
    )
    if key not in _probes:
        _probes[key] = _measure(setup, model, bus)
    return _probes[key]


def _measure(setup: Setup, model: Network, bus: Bus) -> BatchProbe:
    """Sample the busiest rank's batch of a typical step, and time the model on it."""
    sampling = setup.sampling
    model = model.to(bus.device).train()
    step = typical_step(sampling)
    query = sampling.seeding.query(step, step.busiest)
    sampled = sampling.sampler.sample(query, sampling.fanout, step.key)
    view = View.of(sampling.sampler.topology, query)

    to_device = partial(bus.to_device, purpose="blocks")
    pairs = query.pairs and query.pairs.moved(to_device)
    extras = model.extras()
    sampled = extras.applied(sampled, view)
    input_ids = sampled[0].sources
    ids_on_device = {name: bus.send_ids(ids.numpy()) for name, ids in input_ids.items()}
    blocks = [block.moved(to_device, ids_on_device) for block in sampled]
    features, learned = _input_rows(setup, input_ids, extras.dense, bus)

    saved_bytes_by_shape = {}

    def record_saved(tensor: Tensor) -> Tensor:
        saved_bytes_by_shape[tensor.shape] = tensor.nbytes
        return tensor

    seconds = []
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        embeddings = {
            name: Rows.tracking(rows.values.matrix().detach().requires_grad_())
            for name, rows in learned.items()
        }
        with torch.autograd.graph.saved_tensors_hooks(record_saved, lambda tensor: tensor):
            logits = model.head(model(blocks, features | embeddings, step.key), pairs)
        logits.log_softmax(1).sum().backward()
        for name, (values, state) in learned.items():
            adam_step(values, state, Rows.of(embeddings[name].gradient()), lr=0.0)
        bus.synchronize()
        seconds.append(time.perf_counter() - start)

    num_embeddings = sum(len(rows.values) for rows in learned.values())
    gradient_bytes = 4 * setup.shape.embedding_dim * num_embeddings
    return BatchProbe(
        seconds=statistics.median(seconds[1:]),  # The first pass may have loaded kernels.
        rows=rows_read(sampled),
        kept_bytes=2 * sum(saved_bytes_by_shape.values()) + gradient_bytes,
    )


def probe_disk(setup: Setup) -> float:
    """Return the bytes a second at which this disk delivers scattered rows of the largest table."""
    mapped = mapped_file(max(setup.graph.features.values(), key=lambda rows: rows.nbytes))
    if mapped is None:
        return _NOMINAL_DISK_SPEED
    file = RowFile(mapped)
    rng, speeds = np.random.default_rng(0), []
    for _ in range(1 + _REPEATS):
        reads = file.reads(np.unique(rng.integers(len(mapped), size=_PROBED_ROWS)))
        start = time.perf_counter()
        file.read(reads)
        speeds.append(int(reads.sizes.sum()) / (time.perf_counter() - start))
    return statistics.median(speeds[1:])


def _input_rows(
    setup: Setup, input_ids: Mapping[str, Tensor], dense: bool, bus: Bus
) -> tuple[dict[str, Rows], dict[str, _LearnedRows]]:
    """Return a batch's features on the device, and rows of ones in place of its embeddings.

    With `dense`, each type's features are gathered into one matrix.
    """
    graph, width = setup.graph, setup.shape.embedding_dim
    features, learned = {}, {}
    for name, ids in input_ids.items():
        if name in graph.features:
            table, wanted = graph.features[name], ids.numpy()
            if isinstance(table, SparseRows):  # Only the batch's rows are made dense.
                table, wanted = table[wanted], np.arange(len(wanted))
            elif isinstance(table, AbsentRows) or setup.memory_cache:  # Any rows take as long.
                table = np.ones((len(wanted), table.shape[1]), table.dtype)
                wanted = np.arange(len(wanted))
            rows = bus.read_rows(as_tensor(table[:]), torch.from_numpy(wanted), "features")
            features[name] = Rows.of(gather(rows)) if dense else rows
        if name in graph.learned_types:
            values = torch.ones(len(ids), width, device=bus.device)
            state = torch.ones(len(ids), state_width(width), device=bus.device)
            learned[graph.learned_key(name)] = _LearnedRows(Rows.of(values), Rows.of(state))
    return features, learned
