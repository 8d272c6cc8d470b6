"""The benchmarks' place: they may use the tests' support, and the docs give their commands."""

import re

import pytest

from quietgnn.config.compose import compose_jobs
from tests.support.commands import ROOT

CONF = ROOT / "benchmarks/conf"
EXPERIMENTS = sorted(path.stem for path in CONF.glob("experiment/*.yaml"))
IMPORT = re.compile(
    r"""^\s*(from|import) benchmarks\b|(importorskip|import_module)\(\s*["']benchmarks\b""",
    re.MULTILINE,
)


def test_no_test_imports_a_benchmark():
    assert not [path for path in ROOT.glob("tests/**/*.py") if IMPORT.search(path.read_text())]


def test_the_docs_give_a_command_for_each_experiment_and_for_no_other():
    docs = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    named = re.findall(r"(?:benchmarks/conf[ /]|benchmarks\.race \S+ )experiment[=/](\w+)", docs)
    assert set(named) == set(EXPERIMENTS)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_composes_into_valid_jobs(name):
    assert len(compose_jobs([f"experiment={name}"], config_dir=CONF)) > 1
