"""Groups of real worker processes, started once and shared by many tests."""

import multiprocessing
import os
import traceback

import torch
from torch.distributed import TCPStore

from quietgnn.comm.peers import Peers, join_world

TIMEOUT_SECONDS = 120
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch._dynamo", "quietgnn.launch.train", "wandb"])


class Ranks:
    """`ranks(n, function, *arguments)` calls `function(peers, *arguments)` on n processes."""

    def __init__(self):
        self._groups = {}

    def __call__(self, size, function, *arguments):
        if size == 1:
            return [function(Peers(), *arguments)]
        if size not in self._groups:
            self._groups[size] = _Group(size)
        try:
            return self._groups[size].run(function, arguments)
        except BaseException:
            self._groups.pop(size).close()
            raise

    def close(self):
        for group in self._groups.values():
            group.close()


class _Group:
    def __init__(self, size):
        self._store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        self._pipes, self._processes = [], []
        for rank in range(size):
            ours, theirs = _CONTEXT.Pipe()
            process = _CONTEXT.Process(target=_serve, args=(rank, size, self._store.port, theirs))
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def run(self, function, arguments):
        for pipe in self._pipes:
            pipe.send((function, arguments))
        results = []
        for pipe in self._pipes:
            assert pipe.poll(TIMEOUT_SECONDS), "a rank hangs"
            results.append(pipe.recv())
        failures = [failure for _, failure in results if failure]
        assert not failures, "\n".join(failures)
        return [result for result, _ in results]

    def close(self):
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(10)
            process.kill()


def _serve(rank, size, port, pipe):
    torch.set_num_threads(1)
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(size),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        TORCHELASTIC_USE_AGENT_STORE="True",
    )
    with join_world(TIMEOUT_SECONDS) as world:
        while True:
            try:
                function, arguments = pipe.recv()
            except EOFError:
                return
            try:
                with world.channel(torch.device("cpu"), TIMEOUT_SECONDS) as peers:
                    result = function(peers, *arguments)
                    peers.barrier()
                pipe.send((result, None))
            except Exception:
                pipe.send((None, traceback.format_exc()))
