"""Miniature copies of the large datasets' published layouts."""

import numpy as np
import pandas as pd
import scipy.sparse
import torch

PAPERS, WIDTH = 20, 6
COUNTS = {"paper": PAPERS, "author": 9, "institution": 3, "field_of_study": 4}
SPLIT = {"train": np.arange(3, 12), "valid": np.arange(12, 16), "test": np.arange(16, 20)}
FEATURES = np.random.default_rng(0).normal(size=(PAPERS, WIDTH)).round(2).astype("f4")
LABELS = np.arange(PAPERS) % 3
MAG = ["author___affiliated_with___institution", "author___writes___paper", "paper___cites___paper"]


def edges(sources=PAPERS, targets=PAPERS):
    return np.random.default_rng(sources + targets).integers([[sources], [targets]], size=(2, 30))


def _csv(path, rows, header=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(f"{path}.csv.gz", header=header, index=False)


def _npy(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def ogb(root, split="time", binary=False):
    for name, ids in SPLIT.items():
        _csv(root / "split" / split / name, ids)
    (root / "RELEASE_v1.txt").touch()
    if binary:
        (root / "raw").mkdir()
        counts = {"num_nodes_list": [PAPERS], "num_edges_list": [30]}
        np.savez_compressed(root / "raw/data", edge_index=edges(), node_feat=FEATURES, **counts)
        labels = np.where(np.arange(PAPERS) < 2, np.nan, LABELS)[:, None]
        np.savez_compressed(root / "raw/node-label", node_label=labels)
        return
    parts = {"edge": edges().T, "node-feat": FEATURES, "node-label": LABELS}
    for name, rows in {**parts, "num-node-list": [PAPERS], "num-edge-list": [30]}.items():
        _csv(root / "raw" / name, rows)


def mag(root):
    relations = [*MAG, "paper___has_topic___field_of_study"]
    _csv(root / "raw/num-node-dict", [COUNTS], header=True)
    _csv(root / "raw/triplet-type-list", [name.split("___") for name in relations])
    for number, name in enumerate(relations):
        pairs = edges(*map(COUNTS.get, name.split("___")[::2])).T
        for part, rows in {
            "edge": pairs,
            "num-edge-list": [30],
            "edge_reltype": [number] * 30,
        }.items():
            _csv(root / "raw/relations" / name / part, rows)
    _csv(root / "raw/node-feat/paper/node-feat", FEATURES)
    _csv(root / "raw/node-label/paper/node-label", LABELS)
    for name in ("raw/nodetype-has-label", "split/time/nodetype-has-split"):
        _csv(root / name, [{own: own == "paper" for own in COUNTS}], header=True)
    for name, ids in SPLIT.items():
        _csv(root / "split/time/paper" / name, ids)
    (root / "RELEASE_v2.txt").touch()


def mag240m(root):
    _npy(root / "processed/paper/node_feat", FEATURES.astype("f2"))
    nodes = np.arange(PAPERS)
    _npy(
        root / "processed/paper/node_label",
        np.select([nodes < 2, nodes >= 16], [np.nan, -1], LABELS),
    )
    for name in MAG:
        _npy(
            root / "processed" / name / "edge_index",
            edges(*map(COUNTS.get, name.split("___")[::2])),
        )
    torch.save({**COUNTS, "num_classes": 3}, root / "meta.pt")
    torch.save(SPLIT, root / "split_dict.pt")
    (root / "RELEASE_v1.txt").touch()


def igbh(root, headerless=False, journals=False):
    counts = {"paper": PAPERS, "author": 9, "institute": 3, "fos": 4, "journal": 2, "conference": 2}
    names = ["paper__cites__paper", "paper__written_by__author", "author__affiliated_to__institute"]
    names += [
        "paper__topic__fos",
        *["paper__published__journal", "paper__venue__conference"] * journals,
    ]
    for name in names:
        source, target = name.split("__")[::2]
        _npy(root / name / "edge_index", edges(counts[source], counts[target]).T)
        _npy(root / target / "node_feat", FEATURES[: counts[target]])
    arrays = {"paper/node_label_19": LABELS, "paper/node_label_2K": np.arange(PAPERS) % 5}
    for name, array in {
        **arrays,
        "paper/node_feat": FEATURES,
        "author/node_feat": FEATURES[:9],
    }.items():
        if headerless:
            array.astype("f4").tofile(root / f"{name}.npy")
        else:
            _npy(root / name, array.astype("f4"))


def reddit(root):
    root.mkdir(parents=True)
    sets = np.digitize(np.arange(PAPERS), [12, 16]) + 1
    np.savez(root / "reddit_data", feature=FEATURES.astype(float), label=LABELS, node_types=sets)
    matrix = scipy.sparse.coo_matrix((np.ones(30), edges()), (PAPERS, PAPERS))
    scipy.sparse.save_npz(root / "reddit_graph", matrix)
