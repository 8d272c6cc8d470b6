"""From a row for each logged epoch to a row for each run, and to a row for each bar or point."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quietgnn.errors import QuietGNNError
from quietgnn.reports.labels import graph_names
from quietgnn.reports.link_model import transfer_seconds
from quietgnn.reports.setting import describe_setting, needs
from quietgnn.storage.capacity import OUT_OF_MEMORY
from quietgnn.tasks.metrics import BUILT_IN_METRICS, Metric
from quietgnn.tracking.wandb_reader import read_epochs, read_project

SERVER = "wandb://"
_ROW_PURPOSES = ("features", "embeddings", "optimizer")
_PHASES = {
    "sample s": ("sample",),
    "retrieve s": ("plan", "fetch"),
    "update s": ("push",),
    "train s": ("forward", "backward", "all_reduce", "optimizer"),
}
"""The papers' four groups of phases, each with the timed phases that it adds up."""
_MAIN_GRAPH = "wordnet"
"""The graph that comes first in every figure that has it."""
_STOOD_IN_FOR = ("ogbn_mag", "igbh_small", "igbh_medium", "mag240m", "reddit", "ogbn_products")
_PAPER_GRAPHS = {
    **{name: name for name in (*_STOOD_IN_FOR, "igbh_large", "ogbn_papers100m")},
    **{f"synthetic_{name}": name for name in _STOOD_IN_FOR},
}
"""The papers' graphs, by the name of each dataset that is one or is its stand-in for counting."""
_OPTIONAL_COLUMNS = (
    "tag.added",
    "tag.study",
    "tag.graph",
    "tag.arm",
    "dataset.scale",
    "link",
    "seconds",
    "seeds",
    "loss",
    "val_accuracy",
    "result/failure",
    "result/test_accuracy",
    "result/shaped_bits_per_second",
    "result/hardware/device",
    "result/hardware/cores",
    "result/machines",
    "result/metric",
    "result/counted",
    "dataset.path",
    "parallel.partitioner",
    "reduction.level",
    "reduction.ratio",
)
"""The columns that are added, empty, if no run has logged them."""
ALL = "*"
"""The study that stands for every run."""


class NoRunsError(QuietGNNError):
    """The logs hold none of the runs that a figure or table needs."""


@dataclass(frozen=True)
class Logs:
    """The logged epochs of many runs, from which the scripts choose theirs."""

    raw: pd.DataFrame
    """A row for each epoch of each run, as `read_epochs` gives it."""

    @classmethod
    def read(cls, source: str) -> "Logs":
        """Read the logs under a folder, or those of wandb://ENTITY/PROJECT."""
        if source.startswith(SERVER):
            return cls(read_project(source.removeprefix(SERVER)))
        return cls(read_epochs(Path(source).expanduser()))

    def epochs(
        self, study: str | None, arms: Sequence[str] | None = None, **only: Collection[Any]
    ) -> pd.DataFrame:
        """Return a row for each epoch of the chosen runs, or raise `NoRunsError`.

        The rows gain the columns `graph`, `role`, `arm`, `model` and `status`, and two more.
        `paper_graph` names the paper's graph that a run is on, or on whose stand-in for counting,
        and is NaN on any other graph. `share` is the share of that graph which the stand-in has,
        and else 1. Bytes of rows over `share` are those of the whole graph.

        Args:
            study: The study's name. None is the user's own runs, and `ALL` is every run.
            arms: The arms to keep, in order. Arms that a user has added to the study follow them.
            only: The values to keep, by column. The gained columns may be among those.
        """
        table = self._epochs
        chosen = table["tag.study"].isna() if study is None else table["tag.study"] == study
        chosen |= study == ALL
        if arms:
            chosen &= table["arm"].isin(arms) | table["tag.added"].notna()
        table = table[chosen]
        for key, values in only.items():
            table = having(table, key, values)
        if table.empty:
            raise NoRunsError(f"The logs hold no run of the study {study}.")
        if not arms:
            return table
        order = dict.fromkeys([*arms, *sorted(table["arm"].unique())])
        return table.assign(arm=pd.Categorical(table["arm"], list(order)))

    def runs(
        self, study: str | None, arms: Sequence[str] | None = None, **only: Collection[Any]
    ) -> pd.DataFrame:
        """Return a row for each chosen run. The arguments are those of `epochs`.

        Counts are the mean of an epoch, cache fills included. Times are the median of the epochs,
        and leave out the first of several. Phases are in the papers' four groups. `bus s` is
        modelled, and only for runs on CPU.
        """
        epochs = self.epochs(study, arms, **only)
        by_run = epochs.groupby("run", sort=False)
        runs = epochs.drop_duplicates("run").set_index("run")
        counts = list(epochs.filter(regex="^(bytes|fetches)/"))
        runs[counts] = by_run[counts].mean()
        is_only_epoch = by_run["epoch"].transform("size") == 1
        timed_epochs = epochs[(epochs["epoch"] > 0) | is_only_epoch]
        times = ["seconds", *epochs.filter(regex="^phases/")]
        runs[times] = timed_epochs.groupby("run")[times].median()
        derived = {
            **_phase_seconds(runs),
            "epochs": by_run["epoch"].count(),
            "seeds a second": runs["seeds"] / runs["seconds"],
            **_traffic_columns(runs),
        }
        return pd.concat([runs, pd.DataFrame(derived)], axis=1).copy().reset_index()

    @cached_property
    def trained(self) -> "Logs":
        """These logs without the runs that were only counted."""
        return self._without(
            "result/counted", "These runs were counted, and this needs trained ones."
        )

    @cached_property
    def added_arms(self) -> dict[str, str]:
        """The overrides of each arm that a user has added to a study, by the arm's name."""
        added = self._epochs.dropna(subset="tag.added")
        return dict(zip(added["arm"], added["tag.added"], strict=True))

    @cached_property
    def papers_arms(self) -> "Logs":
        """These logs without the arms that a user has added."""
        return self._without("tag.added", "These runs are all of added arms.")

    def _without(self, key: str, error: str) -> "Logs":
        """Return these logs without the runs that have a value for `key`."""
        has_value = self.raw.reindex(columns=[key])[key].notna()
        if has_value.all():
            raise NoRunsError(error)
        return Logs(self.raw[~has_value]) if has_value.any() else self

    def were_made_for(self, figure: str) -> bool:
        """Tell whether anybody asked for all of a figure's runs. If the logs do not say, yes."""
        experiments = self.raw["tag.experiment"].dropna()
        return experiments.empty or any(
            figure in experiment.split() for experiment in experiments.unique()
        )

    @cached_property
    def _epochs(self) -> pd.DataFrame:
        """The raw table, sorted, with the optional columns and the labels that `epochs` lists."""
        table = self.raw.reindex(columns=list(dict.fromkeys([*self.raw, *_OPTIONAL_COLUMNS])))
        numbers = "epoch", "dataset.scale", "val_accuracy", "seconds", "seeds"
        table = table.astype(dict.fromkeys(numbers, float))
        # A count that a run never logged is a count of none.
        counts = list(table.filter(regex="^(bytes|fetches|phases)/"))
        table[counts] = table[counts].fillna(0).where(table["epoch"].notna(), axis=0)
        failure = table["result/failure"].astype(object).fillna("").astype(str)
        paper_graph = table["dataset.name"].map(_PAPER_GRAPHS).astype(object)
        labels = {
            "graph": graph_names(table),
            "role": table["tag.graph"],
            "paper_graph": paper_graph,
            "share": table["dataset.scale"].where(paper_graph.notna()).fillna(1),
            "arm": table["tag.arm"],
            "counted": table["result/counted"].notna(),
            "model": table["model.name"],
            "status": np.select(
                [table["finished"], failure.str.startswith(OUT_OF_MEMORY), failure != ""],
                ["", "out of memory", "failed"],
                "unfinished",
            ),
        }
        table = pd.concat([table.copy(), pd.DataFrame(labels)], axis=1).copy()
        # An added arm that was changed between two commands is two arms, and is not averaged.
        added = table.dropna(subset="tag.added")
        changed = added[added.groupby("arm")["tag.added"].transform("nunique") > 1]
        if len(changed):
            table.loc[changed.index, "arm"] = changed["arm"] + " (" + changed["tag.added"] + ")"
        return table.sort_values(["graph", "ranks", "model", "seed", "run", "epoch"], kind="stable")


def _total(runs: pd.DataFrame, columns: Iterable[str]) -> pd.Series:
    """Return each run's sum of some columns, or NaN if it has logged no epoch."""
    return runs.reindex(columns=list(columns)).sum(axis=1).where(runs["epoch"].notna())


def _phase_seconds(runs: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the seconds in each group of phases. A run that was only counted has none."""
    return {
        group: _total(runs, (f"phases/{phase}" for phase in phases)).mask(runs["counted"])
        for group, phases in _PHASES.items()
    }


def _traffic_columns(runs: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the MB that each run moves in an epoch, and the modelled seconds on the bus."""
    host_rows = _total(runs, (f"bytes/host/{purpose}" for purpose in _ROW_PURPOSES))
    peer_embeddings = _total(runs, ["bytes/peer/embeddings"])
    # The ledger does not tell reads from writes, but each of Adam's moments is read and written.
    written = _total(runs, ["bytes/host/optimizer"]) / 2
    seconds_a_rank = transfer_seconds(runs["ranks"], host_rows - written, written, peer_embeddings)
    is_coded = runs.reindex(columns=["parallel.name"])["parallel.name"] == "coded"
    peer_features = _total(runs, ["bytes/peer/features"])
    multicast_features = _total(runs, ["bytes/multicast/features"]).where(is_coded, peer_features)
    fills = _total(runs, (f"fetches/{purpose}/fill_bytes" for purpose in _ROW_PURPOSES))
    return {
        "host MB": _total(runs, runs.filter(regex="^bytes/host/")) / 1e6,
        "peer MB": _total(runs, runs.filter(regex="^bytes/peer/")) / 1e6,
        "disk MB": _total(runs, runs.filter(regex="^bytes/disk/")) / 1e6,
        "multicast feature MB": multicast_features / 1e6,
        "host rows MB": host_rows / 1e6,
        "fill MB": fills / 1e6,
        # This is MeCache's measure, of the whole graph where a run is on a share of it.
        "GiB without fills": (host_rows - fills).clip(lower=0) / runs["share"] / 2**30,
        "transfer s": seconds_a_rank,
        "bus s": seconds_a_rank.where(runs["result/hardware/device"] == "cpu"),
    }


def having(runs: pd.DataFrame, key: str, values: Collection[Any]) -> pd.DataFrame:
    """Keep the runs whose `key` has one of `values`, and any added arm that sets `key` itself."""
    overrides = " " + runs["tag.added"].astype(object).fillna("").astype(str)
    return runs[runs[key].isin(values) | overrides.str.contains(f" {key}=", regex=False)]


def column(runs: pd.DataFrame, name: str) -> pd.Series:
    """Return a column as numbers. It is all NaN if no run has logged it."""
    return pd.to_numeric(runs.reindex(columns=[name])[name])


def logged_metrics(runs: pd.DataFrame) -> dict[str, Metric]:
    """Return the metrics as the runs declare them. A run does so only when it finishes."""
    metrics = dict(BUILT_IN_METRICS)
    for name in (key.removeprefix("val_") for key in runs if key.startswith("val_")):
        fields = runs.reindex(
            columns=[f"result/metrics/{name}/{field}" for field in Metric._fields]
        )
        declared = fields.dropna()
        if len(declared):
            metrics[name] = Metric(*declared.iloc[0])
        metrics.setdefault(name, Metric(name, percent=False))
    return metrics


def leading_metrics(runs: pd.DataFrame) -> dict[str, str]:
    """Return the titles, by name, of the metrics that picked the runs' best epochs."""
    picked = set(runs["result/metric"].astype(object).fillna(runs["train.metric"]))
    titles = {name: metric.title for name, metric in logged_metrics(runs).items() if name in picked}
    return titles or {"accuracy": "accuracy"}


def scores(runs: pd.DataFrame, key: str) -> tuple[str, pd.Series]:
    """Return the label and the scaled values of a column like `val_mrr` or `result/test_rmse`."""
    split, _, name = key.removeprefix("result/").partition("_")
    metric = logged_metrics(runs)[name]
    title = f"{'validation' if split == 'val' else split} {metric.title}"
    if metric.percent:
        return f"{title} %", 100 * column(runs, key)
    return title, column(runs, key)


def cells(
    runs: pd.DataFrame,
    keys: Sequence[str],
    values: Sequence[str] | Mapping[str, pd.Series],
    spread: str | Collection[str] = (),
    across: str | None = "arm",
) -> pd.DataFrame:
    """Return a row for each mix of `keys`, with the means over seeds and a `status`.

    The table's `attrs` hold the runs' `setting`, and what `needs` says of them.

    Args:
        runs: The rows from `Logs.runs` or `Logs.epochs`.
        keys: The columns to group by.
        values: The columns to average, or new series by name. Failed runs are left out.
        spread: The values that also get a standard deviation.
        across: A key whose every level gets a row wherever any has one, so that what is missing
            shows.
    """
    if runs.empty:
        raise NoRunsError("The logs hold none of the runs that this needs.")
    series = values if isinstance(values, Mapping) else {name: runs[name] for name in values}
    table = runs[[*keys, "status"]].assign(**series)
    table.loc[table["status"].isin(["failed", "out of memory"]), list(series)] = np.nan
    groups = table.groupby(list(keys), observed=True, dropna=False)
    means = groups[list(series)].mean()
    spreads = [spread] if isinstance(spread, str) else list(spread)
    means = means.assign(**{f"{name} deviation": groups[name].std() for name in spreads})
    if spreads:
        means["seeds"] = groups[spreads].count().max(axis=1)
    means = means.assign(status=groups["status"].max()).reset_index()
    if across is not None and across in keys:
        means = _with_missing_rows(means, keys, across, runs[across])
    if "graph" in keys:
        means = means.sort_values("graph", key=lambda graph: graph != _MAIN_GRAPH, kind="stable")
    means = means.reset_index(drop=True)[[*keys, *(name for name in means if name not in keys)]]
    means.attrs = {"setting": describe_setting(runs), **needs(runs)}
    return means


def of_arm(table: pd.DataFrame, value: str, arm: str) -> pd.Series:
    """Return for each row of `cells` the `value` of one arm, in the row with the same keys.

    The keys are the columns before `arm`.
    """
    keys = [table[key] for key in table.columns[: table.columns.get_loc("arm")]]
    values = table[value].where(table["arm"] == arm)
    return values.groupby(keys, observed=True, dropna=False).transform("max")


def _with_missing_rows(
    table: pd.DataFrame, keys: Sequence[str], across: str, values: pd.Series
) -> pd.DataFrame:
    """Return the table with a row for each of the `values` of `across` at every mix of other keys.

    The rows that this adds have the status "missing".
    """
    levels = values.cat.categories if values.dtype == "category" else values.unique()
    if pd.api.types.is_numeric_dtype(values):
        levels = sorted(levels)
    other_keys = table[[key for key in keys if key != across]].drop_duplicates()
    grid = other_keys.merge(pd.DataFrame({across: pd.Categorical(levels, levels)}), how="cross")
    return grid.merge(table, how="left", on=list(keys)).fillna({"status": "missing"})
