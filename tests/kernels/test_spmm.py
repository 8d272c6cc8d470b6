import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

from quietgnn.kernels.aggregate import add_product
from quietgnn.kernels.edges import Edges


@pytest.mark.parametrize("width", [1, 4, 16, 41, 300])
def test_the_product_equals_scipys_on_any_number_of_threads(threads, width):
    matrix = scipy.sparse.random(500, 90, 0.3, "csr", dtype="f4", rng=0)
    edges = Edges(*map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data)))
    dense, results = torch.randn(90, width), []
    for count in (1, 2):
        threads(count)
        add_product(out := torch.ones(500, width), edges, dense)
        results.append(out)
    assert torch.equal(*results)
    assert_close(out, 1 + torch.from_numpy(matrix @ dense.numpy()))
