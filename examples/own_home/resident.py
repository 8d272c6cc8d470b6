"""A home from outside the package: every rank keeps all features on its own device.

quietgnn train --config-dir examples/own_home parallel=resident
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from quietgnn.kernels.memory import as_tensor
from quietgnn.kernels.rows import Rows
from quietgnn.parallel.data import DataParallel
from quietgnn.store.base import Requests, Store, TableShape


class ResidentPlan(NamedTuple):
    requests: Requests

    def traffic(self):
        return Counter()  # No step moves a row.


class ResidentStore(Store):
    def __init__(self, tables, bus):
        self.bus, self.purpose = bus, "features"
        self.shapes = {name: TableShape.of(table) for name, table in tables.items()}
        self.tables = {name: bus.to_device(table, "features") for name, table in tables.items()}

    def holders(self, name, ids, access=None):
        return np.full(len(ids), -1)

    def plan(self, requests, access, peers):
        return ResidentPlan(requests)

    def fetch(self, plan, peers):
        return {name: Rows((self.tables[name],), own.ids) for name, own in plan.requests.items()}


class Resident(DataParallel):
    def features(self, setup, rank):
        tables = {t: as_tensor(setup.graph.features[t]) for t in setup.read_types(featured=True)}
        return ResidentStore(tables, setup.runtime.bus)
