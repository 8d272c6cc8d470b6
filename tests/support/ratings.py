"""Ratings as an engineer has them, and runs on them."""

import runpy

import quietgnn
from tests.support.commands import ROOT
from tests.support.tables import save

LINKS = "task=link_prediction"
META = "edge_data:\n  - file_name: ratings.csv\n    etype: [user, rates, movie]\n"
generate = runpy.run_path(str(ROOT / "examples/recommend.py"))["generate"]


def save_ratings(folder, table, **fields):
    keys = "".join(f"    {key}: {column}\n" for key, column in fields.items())
    return save(folder, {"ratings.csv": table, "meta.yaml": META + keys})


def fit(folder, *overrides, name="run"):
    places = f"dataset.path={folder}", f"work_dir={folder}/work", f"run_dir={folder}/{name}"
    quiet = "wandb.mode=disabled", "device=cpu", "train.checkpoint_every=0"
    return quietgnn.train("csv", *places, *quiet, *overrides)
