"""`quietgnn train` and `src/train.py`: the Hydra application. Its `--help` imports no torch."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest import mock

import hydra

from quietgnn.config.loader import HYDRA_VERSION, Source
from quietgnn.config.overrides import parse, quoted
from quietgnn.errors import QuietGNNError
from quietgnn.launch.arguments import hydra_parser, parse_arguments, to_argv


def train(argv: Sequence[str]) -> int:
    """Returns the exit status."""
    flags, source = parse_arguments(argv)
    source.install()
    if not (flags.help or flags.hydra_help or flags.info or flags.shell_completion or flags.cfg):
        from quietgnn.launch.train import run_command

        return run_command(flags, source, partial(_run_hydra, source))
    if os.getenv("RANK", "0") != "0":
        return 0
    if flags.cfg:
        from quietgnn.config.compose import composing, to_yaml

        with composing(source, flags.overrides) as composer:
            jobs = composer.jobs(flags.multirun, {})
        if jobs[0].number is not None and flags.cfg == "job":  # Hydra itself shows no sweep.
            print(to_yaml(jobs), end="")
            return 0
        if folder := jobs[0].config.run_dir:
            keys = "run_dir", "hydra.run.dir", "hydra.sweep.dir"
            flags.overrides += [f"{key}={quoted(folder)}" for key in keys]
    if not flags.shell_completion:
        _leave_out_sweeps(flags)
    _run_hydra(source, flags, lambda config: None)
    return 0


def _leave_out_sweeps(flags: Namespace) -> None:
    """Hydra's help, --info and --cfg fail on them."""
    single = [own for own in flags.overrides if not parse(own).is_sweep_override()]
    if flags.cfg == "all" and single != flags.overrides:
        raise QuietGNNError("--cfg all shows one job. For a sweep, type --cfg job or --cfg hydra.")
    flags.multirun, flags.overrides = False, single


def _run_hydra(source: Source, flags: Namespace, task: Callable[..., Any]) -> None:
    main = hydra.main(str(source.config_path), source.config_name, HYDRA_VERSION)(task)
    with (
        mock.patch.object(sys, "argv", [sys.argv[0], *to_argv(flags)]),
        mock.patch.object(sys.modules["hydra.main"], "get_args_parser", hydra_parser),
    ):
        main()
