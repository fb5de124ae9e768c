import re

import pytest
from ray.rllib.algorithms.ppo import PPOConfig

from rllib_trpe.experiments.files import parse_experiment
from rllib_trpe.experiments.plan import Plan
from rllib_trpe.experiments.yaml_files import parse_yaml
from tests.conftest import ROOT
from tests.settings_tables import PAGE, TABLE, up_to_date

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_tables_are_the_declarations():
    page = PAGE.read_text(encoding="utf-8")
    assert TABLE.search(page)
    assert page == up_to_date(page), "run: python -m tests.settings_tables"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_code_runs(page, ray_instance, checkpoint, monkeypatch):
    monkeypatch.chdir(checkpoint.parent)
    checkpoint.rename("pretrained")
    build = PPOConfig.build_algo  # One pass over the batch shows as much as PPO's 30.
    monkeypatch.setattr(PPOConfig, "build_algo", lambda ppo: build(ppo.training(num_epochs=1)))
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    assert names.keys() & {"algo", "result", "policies"}


@pytest.mark.parametrize(
    "text",
    [
        text
        for page in PAGES
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    ],
    ids=lambda text: text.partition(":")[0],
)
def test_the_experiment_files_are_accepted(text):
    (entries,) = parse_yaml(text).values()
    assert Plan(parse_experiment(entries, {})).variants[0].config.env == entries["env"]
