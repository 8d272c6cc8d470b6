"""The `train` command's arguments: Hydra's own, and those that other launchers add."""

import ast
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hydra._internal.utils import get_args_parser

from quietgnn.config.loader import Source
from quietgnn.config.overrides import GROUPS, KEYS, as_overrides, key_of, quoted, tidy
from quietgnn.errors import QuietGNNError, suggestion

_LOCAL_RANK = re.compile(r"--local[-_]rank=\d+")
"""torch.distributed.launch adds it, and sets LOCAL_RANK too."""
_TORCHRUNS = re.compile(r"--(nproc|nnodes|node.rank|master|rdzv|standalone|max.restarts)")


def hydra_parser() -> ArgumentParser:
    """Return Hydra's parser. One of its help texts is no string, which Python 3.14 would refuse."""
    with mock.patch.object(ArgumentParser, "_check_help", create=True):
        return get_args_parser()


def parse_arguments(argv: Sequence[str]) -> tuple[Namespace, Source]:
    """Flags and overrides may come in any order."""
    parser = hydra_parser()
    parser.prog = "quietgnn train"
    words = [own for word in argv if not _LOCAL_RANK.fullmatch(word) for own in _from_agent(word)]
    flags, unknown = parser.parse_known_intermixed_args(words)
    for word in unknown[:1]:
        name = word.partition("=")[0]
        if _TORCHRUNS.match(name):
            hint = "It is torchrun's, and goes before the script. Without torchrun, type ranks=N."
        elif keys := [key for key in (*GROUPS, *KEYS) if f".{key}".endswith(f".{name[2:]}")]:
            hint = f"Type {min(keys, key=len)}=VALUE."
        else:
            hint = suggestion(name, parser._option_string_actions)
        raise QuietGNNError(f"There is no flag {name}. {hint}")

    flags.overrides = list(map(tidy, flags.overrides))
    if "WANDB_SWEEP_ID" in os.environ and "WANDB_MODE" not in os.environ:
        flags.overrides.insert(0, "wandb.mode=online")  # Or the sweep would hear of no result.
    source = Source(flags.config_dir and Path(flags.config_dir).absolute())
    if flags.config_path:
        beside = Path(sys.argv[0]).parent / flags.config_path
        found = beside if beside.is_dir() else Path(flags.config_path)
        if "hydra.searchpath" not in map(key_of, flags.overrides):
            flags.overrides.append(f"hydra.searchpath=[{quoted(f'file://{source.config_path}')}]")
        flags.config_path = found.resolve()
        source = source._replace(config_path=flags.config_path)
    return flags, source._replace(config_name=flags.config_name or source.config_name)


def to_argv(flags: Namespace) -> list[str]:
    given = {name: value for name, value in vars(flags).items() if value and name != "overrides"}
    words = (f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in given.items())
    return [*flags.overrides, *words]


def _from_agent(word: str) -> Iterator[str]:
    """A W&B sweep's agent writes --key=value, with values as Python prints them."""
    match = re.fullmatch(r"--([+\w./]+)=(.*)", word, re.DOTALL)
    if not match or not (
        match[1] in (*KEYS, *GROUPS) or {*"+./"} & {*match[1]} or match[2][:1] == "{"
    ):
        yield word
        return
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        value = ast.literal_eval(match[2])
        if value is None or isinstance(value, dict):
            yield from as_overrides({match[1]: value})
            return
    yield f"{match[1]}={match[2]}"
