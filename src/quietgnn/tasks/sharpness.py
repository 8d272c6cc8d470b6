"""Sets how much the cosine counts in a link's score, beside popularity, by held-out edges.

A cosine is bounded, so one temperature cannot suit both noisy tastes and nearly certain links. The
training loss cannot choose it, since it always gains by sharpening what has been memorised.
"""

from contextlib import closing

import numpy as np
import torch

from quietgnn.comm.runtime import Runtime
from quietgnn.sampling.seeding import Seeding
from quietgnn.tasks.base import Predictor
from quietgnn.tasks.heads import Biased

_STEPS = 0.9, 1.0, 1.1, 1.25
"""The factors by which the sharpness of training may change after one epoch."""
_BLUNT = 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8
"""The values below 1, for data in which tastes say little. Training never sees those."""
_MARGIN = 1.15
"""The sharpness that ranks best is a little above the one with the lowest loss: by this factor."""


def fit_sharpness(
    head: Biased, model: Predictor, seeds: np.ndarray, seeding: Seeding, runtime: Runtime
) -> None:
    """Move the head's sharpness towards the best for these held-out edges.

    `seeding` must draw negatives. Collective.
    """

    def scores_at(sharpness: float) -> list[torch.Tensor]:
        head.sharpness.fill_(sharpness)
        with closing(model.answers(seeds, seeding)) as answers:
            return [runtime.bus.to_host(scores, "control") for _, scores in answers]

    choices = [*_BLUNT, *(max(1.0, float(head.sharpness)) * step for step in _STEPS)]
    losses = torch.zeros(len(choices), dtype=torch.float64)
    for biases, whole in zip(scores_at(0.0), scores_at(1.0), strict=True):
        cosines = (whole - biases).nan_to_num()  # A masked negative is minus infinity in both.
        for number, sharpness in enumerate(choices):
            scores = biases + cosines * (sharpness / _MARGIN)
            losses[number] += (scores.logsumexp(1) - scores[:, 0]).double().sum()
    runtime.peers.all_reduce(losses, "control")
    head.sharpness.fill_(choices[int(losses.argmin())])
