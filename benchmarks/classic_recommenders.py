"""The classical recommenders, as peers: each yields its candidate settings, trained, in turn."""

import time
from collections.abc import Iterator
from itertools import product

import numpy as np
import scipy.sparse
import torch

Fits = Iterator[tuple[str, np.ndarray, float]]
"""For each setting: its description, the [users, items] scores, and the seconds of training."""


def als(ratings: scipy.sparse.csr_matrix, seed: int) -> Fits:
    """Fit the implicit ALS of Hu, Koren and Volinsky (2008), from the package `implicit`."""
    from implicit.cpu.als import AlternatingLeastSquares

    for factors, penalty, alpha in product((8, 16, 32, 64, 128), (1, 10, 40, 100), (1, 3, 10)):
        model = AlternatingLeastSquares(factors, penalty, alpha, num_threads=1, random_state=seed)
        start = time.process_time()
        model.fit(ratings, show_progress=False)
        seconds = time.process_time() - start
        setting = f"{factors} factors, penalty {penalty}, alpha {alpha}"
        yield setting, model.user_factors @ model.item_factors.T, seconds


def ease(ratings: scipy.sparse.csr_matrix, seed: int) -> Fits:
    """Fit EASE (Steck 2019). By Woodbury's identity, the system solved is [users, users]."""
    dense = ratings.toarray()
    for penalty in (10, 30, 100, 300, 1000):
        start = time.process_time()
        gram = dense @ dense.T
        solved = np.linalg.solve(gram + penalty * np.eye(len(gram), dtype=np.float32), dense)
        diagonal = (dense * solved).sum(0)
        scores = (gram @ solved - dense * diagonal) / (1 - diagonal)
        yield f"penalty {penalty}", scores, time.process_time() - start


def pyg_lightgcn(ratings: scipy.sparse.csr_matrix, seed: int) -> Fits:
    """Train PyG's LightGCN with its own BPR loss, on the whole graph. Each 10th epoch is a fit."""
    from torch_geometric.nn import LightGCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import to_torch_csr_tensor

    num_users, num_nodes = ratings.shape[0], sum(ratings.shape)
    pairs = torch.tensor(np.stack(ratings.nonzero())).long() + torch.tensor([[0], [num_users]])
    edges = gcn_norm(torch.cat([pairs, pairs.flip(0)], 1), None, num_nodes, add_self_loops=False)
    adjacency = to_torch_csr_tensor(*edges, size=num_nodes)
    for layers in (1, 3):
        torch.manual_seed(seed)
        model = LightGCN(num_nodes, 64, layers, normalize=False)
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        seconds = 0.0
        for epoch in range(1, 201):
            start = time.process_time()
            for batch in torch.randperm(pairs.shape[1]).split(16_384):
                users, items = pairs[:, batch]
                others = torch.randint(num_users, num_nodes, items.shape)
                asked = torch.stack([users.repeat(2), torch.cat([items, others])])
                positives, negatives = model(adjacency, asked).chunk(2)
                optimizer.zero_grad()
                model.recommendation_loss(positives, negatives, asked.unique()).backward()
                optimizer.step()
            seconds += time.process_time() - start
            if epoch % 10 == 0:
                rows = model.get_embedding(adjacency).detach().numpy()
                scores = rows[:num_users] @ rows[num_users:].T
                yield f"{layers} layer(s), {epoch} epochs", scores, seconds


def matrix_factorisation(
    pairs: np.ndarray, values: np.ndarray, is_trained: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each setting's predictions of all ratings, by factors and biases (Koren et al. 2009).

    `pairs` is [2, ratings]. The fit is by alternating ridge regression on the trained ratings.
    """
    mean = values[is_trained].mean()
    trained, centred = pairs[:, is_trained], values[is_trained] - mean
    for rank, penalty, bias_penalty in product((4, 16, 48), (3, 7, 12, 18, 30), (2, 8)):
        rng = np.random.default_rng(0)
        # A row has the factors, and then the bias.
        rows = [rng.normal(0, 0.1, (ids.max() + 1, rank + 1)) for ids in pairs]
        ridge = np.diag([penalty] * rank + [bias_penalty])
        for side in (0, 1) * 12:
            others, shape = rows[1 - side], (len(rows[side]), len(rows[1 - side]))
            ends = trained[side], trained[1 - side]
            inputs = np.column_stack([others[:, :-1], np.ones(len(others))])
            rated = scipy.sparse.csr_array((np.ones(len(centred)), ends), shape)
            residuals = scipy.sparse.csr_array((centred - others[ends[1], -1], ends), shape)
            grams = rated @ (inputs[:, :, None] * inputs[:, None]).reshape(len(inputs), -1)
            grams = grams.reshape(-1, *ridge.shape) + ridge
            rows[side] = np.linalg.solve(grams, (residuals @ inputs)[..., None])[..., 0]
        users, items = rows[0][pairs[0]], rows[1][pairs[1]]
        products = (users[:, :-1] * items[:, :-1]).sum(1)
        setting = f"rank {rank}, penalties {penalty} and {bias_penalty}"
        yield setting, mean + products + users[:, -1] + items[:, -1]
