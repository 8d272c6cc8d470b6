"""What a loop that was written for torch's `DataLoader` and `GradScaler` expects."""

import logging
import os
import signal

import numpy as np
import torch
from torch.testing import assert_close

import quietgnn


def seeds(batches):
    return [batch.seeds.tolist() for batch in batches]


def test_each_loop_over_the_same_batches_takes_the_next_epoch(arguments):
    with quietgnn.Loader(*arguments("cache=lookahead")) as loader:
        epochs = [seeds(loader.batches("train", epoch)) for epoch in range(4)]
        assert epochs[0] != epochs[1]
        batches, held_out = loader.batches("train"), loader.batches("validation")
        iter(batches)  # Lightning makes one that it never uses.
        assert [seeds(batches), seeds(batches)] == epochs[:2]
        assert seeds([next(iter(batches))]) == epochs[2][:1]
        assert seeds([next(batches), *batches]) == epochs[3]
        assert [len(part) for part in next(iter(batches))] == [4]  # Lightning finds its size so.
        assert seeds(held_out) == seeds(held_out) and len(seeds(held_out)) == len(held_out) > 0


def _rows_after(peers, arguments, scale, overflowing_rank):
    """Return the rows at first, after a step that overflows on one rank, and after a sound one."""
    with quietgnn.Loader(*arguments) as loader:
        states = [loader.state_dict()]
        for batch, rank in zip(loader.batches(), (overflowing_rank, None), strict=False):
            factor = torch.inf if rank == peers.rank else scale
            (factor * batch.to_pyg()["user"].x.square().sum()).backward()
            loader.step(batch, grad_scale=scale)
            states.append(loader.state_dict())
        return states


def test_all_ranks_skip_a_step_that_overflows_on_one_and_the_scale_is_divided_out(ranks, arguments):
    job = arguments("train.batch_size=2", "parallel=partitioned", "parallel.partitioner=random")
    first, skipped, stepped = ranks(2, _rows_after, job, 1024.0, 1)[0]
    assert_close(skipped, first, rtol=0, atol=0)
    assert not torch.equal(stepped["user.values"], first["user.values"])
    assert_close(stepped, ranks(2, _rows_after, job, 1.0, 1)[0][2], rtol=0, atol=0)


def test_training_and_loading_leave_the_callers_process_as_it_was(workshop, monkeypatch):
    def state():
        return {
            # W&B names its own service there, and starts that once for the process.
            **{name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"},
            "logging": (logging.raiseExceptions, logging.root.level, logging.root.handlers[:]),
            "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            "torch": (torch.get_num_threads(), torch.random.get_rng_state().tolist()),
            "folder": os.getcwd(),
        }

    monkeypatch.setattr(logging, "raiseExceptions", True)
    graph = workshop.from_arrays(np.array([range(19), range(1, 20)]), None, np.arange(20) % 2)
    before = state()
    workshop.train(graph, "train.epochs=1", "wandb.mode=offline").representations()
    with quietgnn.Loader(graph, "device=cpu") as loader:
        assert seeds(loader.batches())
    assert state() == before
