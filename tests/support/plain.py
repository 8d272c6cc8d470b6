"""The autograd nodes again, as dense PyTorch that autograd differentiates by itself."""

import torch


def dense(rows):
    values = torch.cat([buffer.float() for buffer in rows.buffers])[rows.index.long()]
    return values if rows.sink is None else values + (rows.sink - rows.sink.detach())


def matrix(edges, sources):
    """[targets, sources]."""
    out = torch.zeros(edges.num_targets, sources, device=edges.sources.device)
    places = edges.targets(), edges.sources.long()
    return out.index_put_(places, edges.coefficients(), accumulate=True)


def convolve(inputs, terms, bias):
    def message(term, edges):
        mapped = dense(inputs[term.source]) @ term.matrix
        return matrix(edges, len(mapped)) @ (mapped if term.shift is None else mapped + term.shift)

    return {
        target: sum((message(term, edges) for term in own for edges in term.edges), bias)
        for target, own in terms.items()
    }


def project(inputs, projections):
    return [
        [
            dense(inputs[own.source])[own.picks] @ matrix + (0 if shift is None else shift)
            for matrix, shift in own.maps
        ]
        for own in projections
    ]


def edge_dot(queries, keys, edges, heads):
    return (queries[edges.targets()] * keys[edges.sources]).unflatten(1, (heads, -1)).sum(2)


def attend_additively(at_targets, at_sources, values, edges, negative_slope):
    sums = at_targets[edges.targets()] + at_sources[edges.sources]
    return attend(torch.nn.functional.leaky_relu(sums, negative_slope), values, edges)


def attend(scores, values, edges):
    degrees = edges.offsets.diff().tolist()
    messages = values[edges.sources].unflatten(1, (scores.shape[1], -1))
    sums = [
        (own.softmax(0)[..., None] * rows).sum(0).view(1, -1)
        for own, rows in zip(scores.split(degrees), messages.split(degrees), strict=True)
    ]
    return torch.cat([values[:0] + scores.sum(), *sums])
