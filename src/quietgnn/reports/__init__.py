"""What the scripts in plots/ share. It reads W&B logs, and nothing else."""

from quietgnn.reports.artifacts import plot_command
from quietgnn.reports.charts import bars, lines
from quietgnn.reports.claims import Claim, at_least, at_most, versus
from quietgnn.reports.labels import differing
from quietgnn.reports.logs import Logs, NoRunsError, cells, column, leading_metrics, scores

__all__ = [
    "Claim",
    "Logs",
    "NoRunsError",
    "at_least",
    "at_most",
    "bars",
    "cells",
    "column",
    "differing",
    "leading_metrics",
    "lines",
    "plot_command",
    "scores",
    "versus",
]
