"""Groups of real worker processes, started once and shared by many tests."""

import os
import traceback
from contextlib import suppress
from multiprocessing import Pipe

import torch
from torch.distributed import TCPStore

from quietgnn.comm.peers import Peers
from quietgnn.comm.world import join_world
from tests.support.commands import fork

TIMEOUT_SECONDS = 120


class Ranks:
    """`ranks(n, function, *arguments)` calls `function(peers, *arguments)` on n processes."""

    def __init__(self):
        self._groups = {}

    def __call__(self, size, function, *arguments, device="cpu"):
        """Each device gets processes of its own, since the stand-in cannot be uninstalled."""
        if (size, device) == (1, "cpu"):
            return [function(Peers(), *arguments)]
        if (size, device) not in self._groups:
            self._groups[size, device] = _Group(size, device)
        try:
            return self._groups[size, device].run(function, arguments)
        except BaseException:
            self._groups.pop((size, device)).close()
            raise

    def close(self):
        for group in self._groups.values():
            group.close()


class _Group:
    def __init__(self, size, device):
        self._store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        self._pipes, self._processes = [], []
        for rank in range(size):
            ours, theirs = Pipe()
            process = fork(_serve, rank, size, self._store.port, theirs, device)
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
            with suppress(OSError):  # The rank has died.
                pipe.send((None, ()))
            pipe.close()
        for process in self._processes:
            process.join(10)
            process.kill()


def _serve(rank, size, port, pipe, device):
    if device == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    device = torch.device("cuda" if device == "cuda" else "cpu")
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
            if function is None:  # Forks may hold the other end open.
                return
            try:
                with world.channel(device, TIMEOUT_SECONDS) as peers:
                    result = function(peers, *arguments)
                    peers.barrier()
                pipe.send((result, None))
            except Exception:
                pipe.send((None, traceback.format_exc()))
