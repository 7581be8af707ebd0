"""The manual's examples run, and its reference is complete."""

import re
import shlex
from pathlib import Path

import pytest

import bayesord as bo
from bayesord.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists()
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if "../shared/data" in code:
            code = code.replace("../shared/data", request.getfixturevalue("data").as_posix())
        if language == "python":
            exec(code, names)
        else:
            for command in re.findall(r"^(?:.*uv run )?bayesord (.*)", code, re.MULTILINE):
                assert main(shlex.split(command, comments=True)) == 0


def test_the_reference_names_everything_public():
    pages = "reference.md", "evaluation.md", "report.md"
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    names = [*bo.__all__, *bo.plots.__all__, *bo.measures.__all__]
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []
