"""A loader's learned rows as a `state_dict`: for each type, `TYPE.ids`, `.values` and `.state`."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.loader.source import BatchSource
from quietgnn.store.embeddings import Owned


def rows_state(loader: BatchSource, peers: Peers, sharded: bool) -> dict[str, Tensor]:
    """In order of id. Collective, unless `sharded`."""
    state: dict[str, Tensor] = {}
    for name, own in loader.owned().items():
        parts = [torch.from_numpy(own.ids), own.values.contiguous(), own.state.contiguous()]
        if not sharded:
            parts = [torch.cat(peers.all_gather(part, "control")) for part in parts]
        order = parts[0].argsort()
        state |= {f"{name}.{k}": part[order] for k, part in zip(Owned._fields, parts, strict=True)}
    return state


def load_rows(loader: BatchSource, peers: Peers, state: Mapping[str, Tensor]) -> None:
    """If any rank cannot take `state`, all raise, and nothing changes. Collective."""
    if fault := next(filter(None, peers.share(_fault(loader.owned(), state))), None):
        raise QuietGNNError(f"The state_dict does not fit this loader: {fault}.")
    with loader.rewriting() as owned:
        for name, own in owned.items():
            ids, order = state[f"{name}.ids"].cpu().sort()
            places = order[torch.searchsorted(ids, torch.from_numpy(own.ids))]
            own.values.copy_(state[f"{name}.values"][places])
            own.state.copy_(state[f"{name}.state"][places])


def _fault(owned: Mapping[str, Owned], state: Mapping[str, Tensor]) -> str | None:
    keys = [f"{name}.{part}" for name in owned for part in Owned._fields]
    if set(keys) != set(state):
        return f"it has the keys {sorted(state)}, and not {sorted(keys)}"
    for name, own in owned.items():
        ids, width = state[f"{name}.ids"].cpu().numpy(), state[f"{name}.values"].shape[1]
        if width != own.values.shape[1]:
            return f"its '{name}' rows are {width} wide, so type model.embedding_dim={width}"
        if len(missing := np.setdiff1d(own.ids, ids)):
            return f"it has no row for '{name}' node {missing[0]}"
    return None
