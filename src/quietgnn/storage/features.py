"""A block's read-only input rows."""

from collections.abc import Mapping
from typing import Any, Protocol

from quietgnn.comm.host import HostLink
from quietgnn.kernels.rows import Rows
from quietgnn.sampling.block import Block
from quietgnn.storage.table import Lookup, Table


class RowSource(Protocol):
    """Supplies the input rows of some node types."""

    def plan(self, block: Block) -> Any:
        """Decide, from ids alone, what must move."""

    def fetch(self, plan: Any) -> dict[str, Rows]:
        """Move it. The result has a row for each of the block's sources, by type."""


class Features:
    """A table for each featured type. They never change, so they can be fetched ahead."""

    def __init__(self, tables: Mapping[str, Table], link: HostLink) -> None:
        self._tables = tables
        self._link = link

    def plan(self, block: Block) -> dict[str, Lookup]:
        return {
            name: self._tables[name].plan(ids)
            for name, ids in block.sources.items()
            if name in self._tables
        }

    def fetch(self, plan: Mapping[str, Lookup]) -> dict[str, Rows]:
        return {
            name: Rows(self._tables[name].fetch(lookup), self._link.send_index(lookup.index))
            for name, lookup in plan.items()
        }
