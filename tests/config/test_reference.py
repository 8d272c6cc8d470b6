"""The docs against the code."""

import ast
import inspect
import re
from itertools import pairwise

from quietgnn.config import schema
from quietgnn.config.components import parameters
from quietgnn.config.compose import compose_jobs, group_options
from quietgnn.config.schema import as_typed, default_tree
from quietgnn.tracking.wandb_writer import flatten
from tests.support.commands import ROOT

REFERENCE = ROOT / "docs/config.md"
BY_THE_JOB = "runtime", "hidden", "class_weights"


def reference_rows():
    """A line of the reference's table for each key that users set."""
    meanings = {}
    for section in ast.parse(inspect.getsource(schema)).body:
        for field, text in pairwise(getattr(section, "body", [])):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                group = section.name.removesuffix("Config").lower()
                meanings[f"{group}.{field.target.id}".lstrip(".")] = " ".join(
                    text.value.value.split()
                )
    for key, default in flatten(default_tree(), ".").items():
        if not key.endswith((".name", "._target_")):
            default = as_typed(default).replace("True", "true").replace("False", "false")
            yield f"| `{key}` | `{default}` | {meanings[key]} |"


def test_the_reference_has_each_key_with_its_default_and_meaning_and_each_option():
    text = REFERENCE.read_text()
    assert text.split("## Keys of every job")[1].split("|---|---|---|")[1].strip().splitlines() == [
        *reference_rows()
    ]
    options = (
        own for group, names in group_options().items() if group != "experiment" for own in names
    )
    assert not [name for name in options if f"`{name}`" not in text]


def test_it_has_the_keys_that_our_own_options_take():
    text, filled = REFERENCE.read_text(), ("name", "graph", "shape", "fitted", *BY_THE_JOB)
    for group in ("dataset", "task", "model", "cache", "reduction", "parallel", "wire"):
        for name in group_options()[group]:
            task = ["task=link_prediction"] if name == "lightgcn" else []
            section = getattr(compose_jobs([f"{group}={name}", *task])[0].config, group)
            keys = [f"{group}.{key}" for key in parameters(section) if key not in filled]
            assert not [key for key in keys if f"`{key}`" not in text]


def test_links_and_benchmarks_in_the_docs_exist():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = page.read_text()
        links = [page.parent / own for own in re.findall(r"\]\(([^)#:]+)[)#]", text)]
        links += [
            ROOT / f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", text)
        ]
        assert not [link for link in links if not link.exists()], page


def test_the_files_and_anchors_that_the_docs_name_exist():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        text = page.read_text()
        packages = "|".join(path.name for path in (ROOT / "src/quietgnn").glob("*/"))
        files = re.findall(rf"`((?:{packages})/[\w/]+\.py)`", text)
        assert [name for name in files if not (ROOT / "src/quietgnn" / name).exists()] == [], page
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", text):
            linked = (page.parent / target if target else page).read_text()
            headings = re.findall(r"^#+ (.*)", linked.lower(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs, (page.name, target, anchor)
