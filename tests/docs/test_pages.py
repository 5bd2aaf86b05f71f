import re

import pytest
from support.manual import FENCED, PAGES, ROOT, blocks

from headrace.cli.manifests.objects import Manifests
from headrace.cli.settings import SETTINGS
from headrace.schemas.api.kinds import KINDS


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """To files of this repository, as (path, anchor)."""
    found = (each.partition("#") for each in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)))
    return [((page.parent / path).resolve() if path else page.resolve(), anchor) for path, _, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [(path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert {each.resolve() for each in PAGES if each != readme} <= {path for path, _ in links(readme)}


@pytest.mark.parametrize("block", [each for each in blocks("yaml") if "kind:" in each.text], ids=str)
def test_manifests_are_read_without_complaint(block):
    warnings = []
    Manifests([(str(block), block.text.encode())], warnings.append)
    assert warnings == []


def test_every_setting_is_described():
    described = set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/settings.md").read_text()))
    assert {each.variable for each in SETTINGS.flags()} - described == set()


def test_the_dump_has_every_kind_that_is_watched():
    [dump] = [each for block in blocks("sh") for each in block.commands() if "> cluster.json" in each]
    short = {"poddisruptionbudgets": "pdb", "persistentvolumeclaims": "pvc", "persistentvolumes": "pv"}
    groups = {
        "karpenter.sh": "karpenter",
        "karpenter.k8s.aws": "karpenter",
        "autoscaling.x-k8s.io": "autoscaling.x-k8s.io",
    }
    wanted = {groups.get(each.group) or short.get(each.plural, each.plural) for each in KINDS}
    assert wanted - set(re.findall(r"[\w.-]+", dump)) == set()
