import pytest

from tests.conftest import DATASETS


@pytest.fixture(scope="session")
def arguments(work_dir):
    """Of a `Loader`."""

    def arguments(*overrides, dataset="awkward"):
        return "synthetic", f"work_dir={work_dir}", "device=cpu", *DATASETS[dataset], *overrides

    return arguments
