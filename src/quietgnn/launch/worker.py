"""One of the processes that `workers` starts. It talks to its parent through a private folder."""

import json
import os
import pickle
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from quietgnn.errors import QuietGNNError
from quietgnn.launch.signals import end_with_parent


def serve(mailbox: Path, parent: int) -> int:
    end_with_parent(parent, lambda: shutil.rmtree(mailbox, ignore_errors=True))
    (mailbox / f"worker.{os.getpid()}").touch()
    try:
        # Only now, so that a worker whose parent dies during these long imports ends too.
        from quietgnn.comm.peers import join_world
        from quietgnn.launch.sweep import attempt

        timeout, work = pickle.loads((mailbox / "work").read_bytes())
        with join_world(timeout) as world:
            for job, folder in work:
                failure = attempt(job, folder, world)
                if world.rank == 0:
                    with (mailbox / "outcomes").open("a") as outcomes:
                        print(json.dumps(failure), file=outcomes)
            world.barrier()
    except QuietGNNError as error:
        with suppress(FileNotFoundError):  # The parent has died, and the folder is gone.
            (mailbox / f"lost-{os.getpid()}").write_text(str(error))
        return 1
    except KeyboardInterrupt as error:
        return getattr(error, "status", 130)
    return 0


if __name__ == "__main__":
    sys.exit(serve(Path(sys.argv[1]), int(sys.argv[2])))
