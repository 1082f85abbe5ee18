"""The examples of the core pages run, and the manual's links lead somewhere."""

import re
import runpy

import pytest
from harness import CHECKOUT, rgbd_folder, run, sample_rows, write


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)[1]


def test_the_python_example(capsys):
    runpy.run_path(str(write("example.py", example("docs/running.md", "python"))))
    assert capsys.readouterr().out.endswith("report.html\n")


def test_the_settings_example_with_the_readmes_model():
    rgbd_folder()
    write("my_model.py", example("README.md", "python"))
    write("plumbench.toml", example("docs/running.md", "toml"))
    result = run("monocular_depth").result
    assert (result.status, result.model, "fscore_5cm" in result.metrics) == ("ok", "small", True)


def test_the_manifest_and_declaration_examples():
    write(rgbd_folder() / "manifest.json", example("docs/data.md", "json"))
    write("m.py", example("docs/models.md", "python"))
    outcome = run("monocular_depth", model="m.py:predict", data="data")
    assert outcome.result.conditions == {"alignment": "ls_disparity per image"}
    assert [row["lighting"] for row in sample_rows(outcome)] == ["dim", "dim"]


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
