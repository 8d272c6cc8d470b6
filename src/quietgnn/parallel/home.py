"""The base of a user's own home of feature rows."""

from collections.abc import Mapping
from copy import copy
from functools import partial

import numpy as np

from quietgnn.comm.peers import Peers
from quietgnn.errors import QuietGNNError
from quietgnn.graph.sparse import FeatureRows
from quietgnn.kernels.memory import meta_rows
from quietgnn.parallel.data import DataParallel
from quietgnn.parallel.setup import Setup
from quietgnn.store.base import Store, TableShape
from quietgnn.store.cache.fixed import Cache
from quietgnn.store.host import HostStore, LazyTable


class Home(DataParallel):
    """An option of `parallel` that trains as `data` does, and says where feature rows live.

    Example:
        class InMemory(Home):
            def open(self, tables):
                self.tables = {name: rows[np.arange(len(rows))] for name, rows in tables.items()}
    """

    def open(self, tables: Mapping[str, FeatureRows]) -> None:
        """Take in each type's rows, which `tables[type][ids]` gives. Each rank calls it once."""
        self.tables = tables

    def read(self, node_type: str, ids: np.ndarray) -> np.ndarray:
        """Return the rows of the distinct `ids`, in their order. Two threads may call at once."""
        return self.tables[node_type][ids]

    def on_device(self, node_type: str, table_bytes: int) -> bool:
        """Tell whether all of a type's rows, which take `table_bytes`, stay on each device."""
        return False

    def table_bytes(self, setup: Setup, rank: int) -> tuple[dict[str, int], int]:
        """Offer no features to `train.rows_on=auto`, since `on_device` says where they live."""
        _, learned_bytes = super().table_bytes(setup, rank)
        return {}, learned_bytes

    def file_bytes(self, setup: Setup, rank: int) -> dict[str, int]:
        """Offer no features to the disk, since `read` says where they come from."""
        return {}

    def features(self, setup: Setup, rank: int) -> Store:
        tables = {name: setup.graph.features[name] for name in setup.read_types(featured=True)}
        # A copy is opened, so that the attributes that `open` sets cannot hide the strategy's.
        opened = copy(self)
        if not setup.runtime.bus.dry:
            opened.open(tables)
        lazy_tables, resident_ids = {}, {}
        for name, rows in tables.items():
            shape = TableShape.of(meta_rows(len(rows), rows.shape[1], rows.dtype))
            lazy_tables[name] = LazyTable(shape, partial(_checked_read, opened, name, rows))
            if self.on_device(name, shape.rows * shape.row_bytes):
                resident_ids[name] = np.arange(shape.rows)
        store = HostStore(lazy_tables, setup.runtime.bus, "features")
        if not resident_ids:
            return store
        return Cache(store, store.stored_bytes).set_contents(resident_ids, Peers())


def _checked_read(home: Home, node_type: str, table: FeatureRows, ids: np.ndarray) -> np.ndarray:
    """Read rows from a user's home in the table's dtype, and check the shape that kernels trust."""
    expected_shape = len(ids), table.shape[1]
    rows = home.read(node_type, ids) if len(ids) else np.empty(expected_shape)
    if np.shape(rows) != expected_shape:
        raise QuietGNNError(
            f"{type(home).__name__}.read gave '{node_type}' rows of shape {np.shape(rows)}, "
            f"and must give {expected_shape}."
        )
    return np.require(rows, table.dtype, ["C", "W"])
