"""The `quietgnn` command. It imports nothing heavy until a command needs it."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from quietgnn import QuietGNNError, __version__

if TYPE_CHECKING:
    from quietgnn.config.compose import Job

_EPILOG = """examples:
  quietgnn train cache=miss_penalty
  quietgnn train ranks=2 dataset=hgb_dblp cache=miss_penalty cache.budget=64MB
  quietgnn train -m cache=none,miss_penalty seed=0,1,2
  quietgnn train dataset=cora --cfg job      # every key, with its value
  quietgnn prepare ranks=4 reduction=meta cache=miss_penalty    # all that is made once, ahead"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = _parser().parse_intermixed_args(argv)
    try:
        from quietgnn.config.compose import compose_jobs

        compose = partial(
            compose_jobs, arguments.overrides, arguments.multirun, arguments.config_dir
        )
        return _show(compose) if arguments.cfg else _COMMANDS[arguments.command](compose)
    except QuietGNNError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="quietgnn",
        description="Train graph neural networks on many processes, and count the bytes they move.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=list(_COMMANDS))
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="run a sweep over key=a,b,c")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the config, and do not run")
    parser.add_argument("--config-dir", type=Path, help="a folder of further config options")
    parser.add_argument("--version", action="version", version=__version__)
    return parser


def _train(compose: Callable[[], list["Job"]]) -> int:
    from quietgnn.launch.train import train

    return train(compose)


def _prepare(compose: Callable[[], list["Job"]]) -> int:
    from quietgnn.launch.prepare import prepare

    prepare(compose())
    return 0


def _show(compose: Callable[[], list["Job"]]) -> int:
    from omegaconf import OmegaConf

    print("---\n".join(OmegaConf.to_yaml(job.config) for job in compose()), end="")
    return 0


_COMMANDS = {"train": _train, "prepare": _prepare}
