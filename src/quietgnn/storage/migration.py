"""Turns what earlier releases stored into today's form. No other module knows of their formats.

Each function is called where its kind of file is parsed, and leaves today's files as they are.
"""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

Tree = dict[str, Any]

CONFIG_FORMAT = 2
"""The format of a run's `config.yaml`, and of the config in its log."""

_MOVED_CLASSES = {
    r"cache\.": "store.cache.",
    r"parallel\.minibatch\.": "parallel.",
    r"fullgraph\.": "parallel.fullgraph.",
    r"wire\.wire\.Wire$": "comm.wire.codecs.stock_codec",
    r"datasets\.coo\.EdgeList$": "datasets.coo.edge_list.EdgeListFile",
    r"datasets\.synthetic\.(?=MAG|IGBH)": "datasets.generated.synthetic.Synthetic",
    r"datasets\.synthetic\.": "datasets.generated.synthetic.",
    r"datasets\.stand_ins\.(\w+)": r"datasets.generated.stand_ins.\1StandIn",
    r"datasets\.dgl\.": "datasets.in_memory.dgl.",
    r"datasets\.(?=(amazon|hgb|igbh|ogb|planetoid|reddit|wordnet)\.)": "datasets.published.",
}
"""Patterns for the start of a class's path under `quietgnn`, and what stands there today."""

_ADDED_SECTIONS: Tree = {
    "task": {"_target_": "quietgnn.tasks.classification.Classification", "name": "classification"},
    "wire": {"_target_": "quietgnn.comm.wire.codecs.stock_codec", "name": "none"}
    | {"rows": "none", "dense": "float32", "rank": 4},
    "optimizer": {"_target_": "torch.optim.Adam", "name": "adam"},
    "scheduler": {"_target_": None, "name": "none"},
}
_ADDED_KEYS: dict[str, Tree] = {
    "model": {"norm": "none"},
    "train": {"inference": "sampled", "sampler_period": 1, "output_format": "csv"}
    | {"kernels": "auto", "precision": "float32", "rows_on": "host"},
    "tag": {"experiment": None, "runner": None},
}
"""The keys that a config of format 1 may lack, with the values that do what its run did."""

_TAKEN_BY = {
    "model.heads": r"\.(RGAT|HGT)$",
    "parallel.pushdown": r"\.Partitioned$",
    "parallel.scheme": r"\.Coded$",
    "parallel.coding": r"\.Coded$",
    "parallel.sparse": r"\.(OneD|OneAndAHalfD)$",
    "parallel.order": r"\.cagnet\.",
    "parallel.normalize": r"\.fullgraph\.",
    "parallel.timing": r"\.fullgraph\.",
}
"""In format 1 any option of a group could have these keys. The patterns match our classes that
take them."""

_RENAMED_ARMS = {(study, "MeCache"): "PCA + fixed cache" for study in ("frontier", "frontier_link")}
"""Today's name of a study's arm, by the study and the name in older logs."""
_WITHOUT_EDGE_COLUMNS = r"quietgnn\.datasets\.(published|generated|coo)\."
"""The datasets that have no times and no edge features, so that no key about those matters."""
_USERS_DATASETS = ("csv", "dgl", "prepared")
_AUTO_RATIOS = {"float32": 32.0, "float16": 64.0, "int8": 128.0}
"""The ratio that `reduction=auto` once aimed at when it was given no goal, by `reduction.dtype`."""


def migrate_config(
    saved: Mapping[str, Any],
    inputs: Tree | None = None,
    takes_weights: Callable[[str], bool] = lambda path: True,
) -> Tree:
    """Return the keys of a saved or logged config as they are today, without its format number.

    Args:
        saved: The config as it was parsed.
        inputs: The manifest of the run's `inputs/`, where it is at hand.
        takes_weights: Tells whether the PyG module with that class path takes edge weights.
    """
    tree = deepcopy(dict(saved))
    tree.setdefault("disk", {"budget": "auto"})
    if tree.pop("format", 1) == CONFIG_FORMAT:
        return tree
    tree = deepcopy(_ADDED_SECTIONS) | tree
    for section, added in _ADDED_KEYS.items():
        tree[section] = added | tree[section]
    for group in ("dataset", "cache", "parallel", "wire"):
        tree[group]["_target_"] = _current_path(tree[group]["_target_"])
    for key, takers in _TAKEN_BY.items():
        group, name = key.split(".")
        path = tree[group]["_target_"]
        if path.startswith("quietgnn.") and not re.search(takers, path):
            tree[group].pop(name, None)

    model, parallel, tag = tree["model"], tree["parallel"], tree["tag"]
    if model["_target_"].endswith(".RGAT"):
        model.setdefault("self_term", False)
    if "learned_rows" not in model:  # The key came with the change to `reduction=auto`.
        _name_the_ratio(tree["reduction"])
        model["learned_rows"] = "featureless" if _may_predict_edges(tree, inputs) else "auto"
    if "edge_weights" not in model:
        model["edge_weights"] = _heeded_weights(model, inputs, takes_weights)
    if not re.match(_WITHOUT_EDGE_COLUMNS, tree["dataset"]["_target_"]):
        model["edge_inputs"] = False
        tree["task"]["history"] = "frozen"
    if parallel.get("sparse") and not parallel.get("partitioner"):
        parallel["partitioner"] = "metis"
    tag["arm"] = _RENAMED_ARMS.get((tag["study"], tag["arm"]), tag["arm"])
    return tree


def _current_path(path: str | None) -> str | None:
    """Return the path by which a class that a saved file names is imported today."""
    for old, new in _MOVED_CLASSES.items():
        if path and re.match(rf"quietgnn\.{old}", path):
            return re.sub(rf"^quietgnn\.{old}", f"quietgnn.{new}", path)
    return path


def _name_the_ratio(reduction: Tree) -> None:
    """Write out the ratio that `reduction=auto` once aimed at when it was given no goal."""
    has_goal = reduction.get("ratio") or reduction.get("max_loss") is not None
    if reduction["name"] == "auto" and not has_goal:
        reduction["ratio"] = _AUTO_RATIOS[reduction["dtype"]]


def _lacks_named_ratio(saved: Tree, current: Mapping[str, Any]) -> bool:
    """Tell whether flat settings have no goal, where `current` has that of `_name_the_ratio`."""
    has_goal = saved.get("reduction.ratio") or saved.get("reduction.max_loss") is not None
    return not has_goal and current.get("reduction.ratio") == _AUTO_RATIOS[saved["reduction.dtype"]]


def _may_predict_edges(tree: Tree, inputs: Tree | None) -> bool:
    """Tell whether a run may be on edges, whose featured ends once had no learned rows."""
    if inputs:
        return bool(inputs["task"].get("edges"))
    return tree["task"]["name"] == "link_prediction" or tree["dataset"]["name"] in _USERS_DATASETS


def _heeded_weights(model: Tree, inputs: Tree | None, takes_weights: Callable[[str], bool]) -> bool:
    """Tell whether a run that was saved without `model.edge_weights` used the weights it had.

    Its attention left them out, and so did a PyG module on several types or relations.
    """
    if not inputs or not inputs.get("weighted"):
        return True
    if module := model.get("module"):
        homogeneous = len(inputs["types"]) == len(inputs["relations"]) == 1
        return homogeneous and takes_weights(module["_target_"])
    return not model["_target_"].endswith((".RGAT", ".HGT"))


def migrate_inputs(manifest: Tree) -> Tree:
    """Return the manifest of a run's `inputs/`, with None for what it did not record."""
    manifest = {"weighted": False, "profile": None, "split": None, "files": {}} | manifest
    manifest.setdefault("history", None)
    task = manifest["task"] = {"scale": None, "edges": None} | manifest["task"]
    edges = task["edges"]
    if edges and "later_split" not in edges:
        by_times = {True: "time", False: "random", None: edges["split"]}
        task["edges"] = edges | {"later_split": by_times[edges.get("timed")]}
    return manifest


def migrate_shipment(manifest: Tree) -> Tree:
    """Return the manifest of a shipped folder, with its dataset's class where it is today."""
    path = _current_path(manifest["settings"]["dataset._target_"])
    return manifest | {"settings": manifest["settings"] | {"dataset._target_": path}}


def migrate_shipped_settings(manifest: Tree, current: Mapping[str, Any]) -> Tree:
    """Return a shipped folder's settings, to compare with a job whose settings are `current`.

    A migrated config names the ratio that `reduction=auto` once implied, and its folder does not.
    A folder does not tell its age, so any that reaches that ratio serves.
    """
    settings = dict(manifest["settings"])
    if settings["reduction.name"] == "auto" and _lacks_named_ratio(settings, current):
        ratio = current["reduction.ratio"]
        if manifest["reduction"]["ratio"] >= ratio:
            settings["reduction.ratio"] = ratio
    return settings


def migrate_checkpoint(manifest: Tree) -> Tree:
    """Return a checkpoint's manifest, with None for what it did not record."""
    history = {"wire": None} | manifest["history"]
    schedule, (cache, *others) = history["cache"]
    cache = {key: value for key, value in cache.items() if key != "_target_" and value is not None}
    history["cache"] = [schedule, [cache, *others]]
    return {"task": None} | manifest | {"history": history}


def migrate_identity(manifest: Tree, current: Mapping[str, Any]) -> Tree:
    """Return a checkpoint's identity as a job whose identity is `current` would have saved it.

    Every model once recorded its heads, and a checkpoint does not say whether its model had any.
    """
    saved = manifest["identity"]
    identity = dict(saved)
    # Checkpoints have recorded their task's details since the change to `reduction=auto`.
    if manifest["task"] is None and _lacks_named_ratio(saved, current):
        identity["reduction.ratio"] = current["reduction.ratio"]
    if "model.heads" not in current:
        identity.pop("model.heads", None)
    if "model.norm" not in saved:
        identity |= {"model.norm": "none", "task.name": "classification"}
        identity["optimizer._target_"] = "torch.optim.Adam"
        identity["model.self_term"] = False if "model.self_term" in current else None
    return identity


def unrecorded_report_files(folder: Path) -> list[str]:
    """List the files that a report wrote into `folder` before reports kept a record of them.

    Its page names each figure and table. A file that is newer than the page has been changed since.
    """
    page = folder / "report.html"
    text = page.read_text("utf-8", "replace") if page.is_file() else ""
    if "<title>QuietGNN report</title>" not in text:
        return []
    artifacts = re.findall(r'<h3 id="([\w-]+)">', text)
    stems = {*artifacts, *(f"{name}_sweep" for name in artifacts)}
    if "<h2>Claims</h2>" in text:
        stems.add("claims")
    written = [
        str(path.relative_to(folder))
        for path in (*folder.glob("figures/*.*"), *folder.glob("tables/*.*"))
        if path.stem in stems and path.stat().st_mtime <= page.stat().st_mtime
    ]
    return [page.name, *written]


def migrate_encoding(saved: Tree) -> Tree:
    """Return a graph's encoding, with the fields that have its tables read as they then were.

    The table reader's first two revisions stored no number, and only the second stored `names`.
    """
    if "revision" in saved:
        return saved
    revision = 2 if "names" in saved else 1
    day_style = {"year_first": False, "first_year": 1969}
    encoding: Tree = deepcopy(saved) | {
        "revision": revision,
        "unkeyed": ["class_case"] if revision == 2 else ["class_case", "unlabelled"],
        "can_be_relearned": False,
        "ignores_case": True,
        "subtotals_are_nodes": True,
        "whole_seconds": True,
        "reverses_every_edge": True,
        "accepts_doubts": True,
    }
    day_first = encoding.pop("day_first", {})
    encoding["day_styles"] = {
        relation: day_style | {"day_first": day_first.get(relation)}
        for relation in saved.get("reversed", {})
    }
    for rules in encoding.get("rules", {}).values():
        for rule in rules.values():
            if "cycles" in rule:
                rule.update(day_style)
    return encoding


def migrate_graph(manifest: Tree) -> Tree:
    """Return a prepared graph's manifest, with an empty entry for each part that it predates."""
    added: Tree = {name: {} for name in ("sparse", "absent", "edge_data", "edge_lists")}
    added |= {"amounts": None, "warnings": [], "node_times": [], "label_rows": False}
    return added | manifest


def graph_checksums(folder: Path, manifest: Tree) -> dict[tuple[Path, ...], str]:
    """Return the checksum of each group of a prepared graph's files.

    A graph that was written without the checksum of each file has those of its parts.
    """
    if "files" in manifest:
        return {(folder / name,): crc for name, crc in manifest["files"].items()}
    stems = {"the labels": ["labels"], "the split": ["train", "validation", "test"]}
    for i, (source, name, target) in enumerate(manifest["relations"]):
        stems[f"the edges {source} -{name}-> {target}"] = [f"indptr_{i}", f"indices_{i}"]
    for i, name in enumerate(manifest["features"]):
        if name not in manifest["in_place"]:
            stems[f"the '{name}' features"] = [f"features_{i}"]
    return {
        tuple(folder / f"{stem}.npy" for stem in stems[part]): crc
        for part, crc in manifest["checksums"].items()
        if part in stems
    }
