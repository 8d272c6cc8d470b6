"""Where a run's answers go, so that `predict` replaces only what the same request has written."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.graph.artifacts import remove
from quietgnn.job.output_record import Requests, claiming, irreplaceable, require_replaceable
from quietgnn.job.representations import paths_in
from quietgnn.tasks.predictions import TABLE_FILES

_ADVICE = "choose another --output"


@dataclass(frozen=True)
class Outputs:
    """The files that a `predict` command asks of a run. Every method is collective."""

    run: Path
    files: Requests
    """By the name of each file, all besides the run that its contents depend on."""
    peers: Peers

    def choose_folder(self, output: Path | None, defaults: Sequence[Path]) -> Path:
        """Return `output`, or else the first of `defaults` in which nothing would be lost.

        The last default is numbered as far as need be.
        """
        folder, refusal = output, None
        if self.peers.rank == 0 and output is None:
            numbered = (Path(f"{defaults[-1]}-{number}") for number in count(2))
            folder = next(filter(self._is_free, chain(defaults, numbered)))
        elif self.peers.rank == 0 and output is not None:
            try:
                require_replaceable(output, self._requests(output), _ADVICE)
            except QuietGNNError as error:
                refusal = str(error)
        name, refusal = self.peers.share([str(folder), refusal])[0]
        if refusal:
            raise QuietGNNError(refusal)
        return Path(name)

    def writing(self, folder: Path) -> AbstractContextManager[None]:
        if self.peers.rank > 0:
            return nullcontext()
        return claiming(folder, self._requests(folder), _ADVICE)

    def _is_free(self, folder: Path) -> bool:
        return not folder.is_file() and not irreplaceable(folder, self._requests(folder))

    def _requests(self, folder: Path) -> Requests:
        """The run is named from the folder, so that both can be moved together."""
        run = os.path.relpath(self.run.resolve(), folder.resolve())
        return {name: {"predict": run, **settings} for name, settings in self.files.items()}


def remove_stale_outputs(run: Path, node_types: Iterable[str]) -> None:
    """Delete the summary and the answers of the model that a resumed run is about to change."""
    representations = (path for name in (None, *node_types) for path in paths_in(run, name))
    for path in (run / "summary.json", *map(run.joinpath, TABLE_FILES), *representations):
        remove(path)
