"""The built site and the page of `diagnose`, in a real browser: `make test-site`."""

import io
import json
import re
import zipfile
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import nbformat
import numpy as np
import pytest
from PIL import Image

import repro
from repro import data, diagnostics, runs
from tests.site.conftest import NARROW, ROOT, SITE, fits_a_phone

pytestmark = pytest.mark.site


@pytest.fixture(params=["served", "in a folder"])
def base(request, address):
    return address if request.param == "served" else f"{SITE.as_uri()}/"


class Links(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.targets, self.anchors = [], {""}
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        own = dict(attributes)
        self.anchors.add(own.get("id"))
        self.targets += [(tag, urlsplit(own[key])) for key in ("href", "src") if key in own]


def test_no_link_is_broken_and_nothing_is_loaded_from_elsewhere():
    pages = {file: Links(file) for file in SITE.rglob("*.html") if file.name != "404.html"}
    for file, links in pages.items():
        for tag, target in links.targets:
            if target.scheme:
                assert tag == "a" or target.scheme == "data", (file, target)
                continue
            reached = (file.parent / unquote(target.path)).resolve() if target.path else file
            assert reached.exists(), (file, target)
            assert reached not in pages or target.fragment in pages[reached].anchors, (file, target)


@pytest.mark.parametrize("package", ["kernels", "regression", "networks", "estimators", "runs"])
def test_the_reference_has_every_public_name_with_its_example(page, address, package):
    page.goto(f"{address}api/{package}.html")
    headings = {text.strip("¶") for text in page.locator("article h2").all_text_contents()}
    assert headings == set(getattr(repro, package).__all__)
    assert page.locator("article .example").count() >= len(headings) - 1
    assert " at 0x" not in page.inner_text("article")


def test_search_finds_a_function(page, base):
    page.goto(f"{base}index.html")
    page.locator(".md-search__input").press_sequentially("noise_profile", delay=30)
    page.locator(
        ".md-search-result a[href*='api/diagnostics.html'][href*='noise_profile']"
    ).first.wait_for()


def test_formulas_render_and_solutions_are_folded(page, address):
    page.goto(f"{address}notebooks/1-wide-networks.html")
    assert page.locator("math msup").first.bounding_box()["height"] > 5
    assert "\\sigma" not in "".join(page.locator("article p").all_inner_texts())
    assert not page.locator("article details pre").first.is_visible()
    assert fits_a_phone(page)


def test_a_figures_page_has_its_claims_its_command_and_its_data(page, address, tmp_path):
    page.goto(f"{address}figures/lai/fig3.html")
    result, said = runs.load("lai.fig3", ROOT / "figures"), page.inner_text("article")
    assert page.locator("article tbody tr").count() == len(result.claims())
    commands = (
        "repro show lai.fig3",
        "repro plot lai.fig3",
        "python -m repro.lai.fig3 --preset paper",
    )
    assert sorted(commands, key=said.index) == list(commands)
    assert page.inner_text("article p").startswith(result.experiment.title)
    assert result.origins[0]["commit"] in said
    with page.expect_download() as download:
        page.get_by_text("its data").click()
    download.value.save_as(tmp_path / "fig3.npz")
    assert runs.load(tmp_path / "fig3.npz") == result
    assert fits_a_phone(page)


def test_claims_are_filtered_by_paper_and_status_also_after_back(page, base):
    page.goto(f"{base}figures/claims.html")
    page.select_option("[name=paper]", "haas")
    page.select_option("[name=status]", "differs")
    own = (runs.load(name, ROOT / "figures") for name in runs.names() if name.startswith("haas"))
    expected = [c.name for result in own for c in result.claims() if c.status == "differs"]
    shown = page.locator("tbody tr:visible td:first-child")
    assert shown.all_inner_texts() == expected != []
    assert page.url.endswith("?paper=haas&status=differs")
    shown.first.locator("a").click()
    assert expected[0] in page.inner_text("tr:target")
    page.go_back()
    assert (shown.all_inner_texts(), page.input_value("[name=status]")) == (expected, "differs")


@pytest.mark.parametrize("place", ["claims", "haas/networks"])
def test_a_phone_shows_each_claims_value_and_status(page, address, place):
    page.set_viewport_size(NARROW)
    page.goto(f"{address}figures/{place}.html")
    cells = page.locator("[data-title=measured], [data-title=status]")
    boxes = cells.evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().toJSON())")
    assert boxes
    assert all(0 <= box["left"] < box["right"] <= NARROW["width"] for box in boxes)


def test_a_difference_leads_to_its_claim_and_that_to_its_control(page, address):
    page.goto(f"{address}docs/differences.html")
    rows = page.locator("table:has(th:text-is('claim')) tbody tr")
    assert rows.count() == rows.locator("td:nth-child(2) a").count() > 25
    page.get_by_text("The paper's network joins 32 points").click()
    page.locator("tr:target a").click()
    assert page.inner_text("tr:target td").startswith("A lazy network joins 32 points")
    for file in SITE.glob("figures/*/*.html"):
        assert not re.search("Control: [^<]", file.read_text(encoding="utf-8"))


@pytest.mark.parametrize("paper", ["lai", "haas", "beyond"])
def test_a_papers_page_shows_each_figure_and_leads_to_it(page, address, paper):
    page.goto(f"{address}docs/{paper}.html")
    linked = page.locator("article a:has(img)").evaluate_all("links => links.map(a => a.href)")
    own = (name.replace(".", "/") for name in runs.names() if name.startswith(paper))
    assert set(linked) == {f"{address}figures/{name}.html" for name in own}


def test_the_reference_is_linked_and_has_what_a_user_calls_and_no_more(page, address):
    page.goto(f"{address}api/estimators.html")
    for name in repro.estimators.__all__:
        assert page.locator(f"h3[id='{name}.predict']").count() == 1
    assert page.locator("article a[href*='api/kernels.html#']").count()
    page.goto(f"{address}api/kernels.html")
    assert page.locator("h3[id$='.most_rows']").count() == 1
    for file in SITE.glob("api/*.html"):
        page.goto(file.as_uri())
        assert not re.findall(r"DEFAULT_\w+|(?<![\w}])_[A-Z]{2}\w+", page.inner_text("article"))


def test_no_two_pages_have_one_title():
    texts = (file.read_text(encoding="utf-8") for file in SITE.rglob("*.html"))
    titles = [re.search("<title>(.*?)</title>", text)[1] for text in texts]
    assert len(titles) == len(set(titles))


def test_the_copy_button_gives_examples_that_run_with_nothing_else(page, address, python, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    copied = []
    for file in sorted(SITE.glob("api/*.html")):
        page.goto(f"{address}api/{file.name}")
        for example in page.locator(".example").all():
            example.locator("button[data-md-type=copy]").click()
            copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert len(set(copied)) == len(copied) > 125
    (tmp_path / "copied.json").write_text(json.dumps(copied))
    done = python("-c", "import json\nfor each in json.load(open('copied.json')): exec(each, {})")
    assert done.returncode == 0, done.stderr


def test_a_notebook_downloads_and_knows_the_sites_wheel(page, base, tmp_path):
    page.goto(f"{base}notebooks/2-spikes.html")
    with page.expect_download() as download:
        page.get_by_text("Download this notebook").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    saved, original = (nbformat.read(each, 4) for each in (file, ROOT / "notebooks" / file.name))
    nbformat.validate(saved)
    assert [c.source for c in saved.cells[2:]] == [c.source for c in original.cells[2:]]
    (wheel,) = SITE.glob("*.whl")
    assert (f'SOURCE = "{base}{wheel.name}"' in saved.cells[1].source) == base.startswith("http")
    own = "repro/networks/_plan.py"
    assert zipfile.ZipFile(wheel).read(own) == (ROOT / own).read_bytes()
    page.goto(f"{base}index.html")
    assert page.locator(f"article a[href='{wheel.name}']").is_visible()


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_the_theme_follows_the_system_and_can_be_switched(page, address, scheme, is_dark):
    def looks_dark():
        picture = Image.open(io.BytesIO(page.screenshot())).convert("L")
        return np.median(picture) < 128

    page.emulate_media(color_scheme=scheme)
    for place in "explorer", "docs/limits":
        page.goto(f"{address}{place}.html")
        assert looks_dark() == is_dark
    page.locator("[title^='Switch to']:visible").click()
    page.wait_for_timeout(500)
    assert looks_dark() != is_dark


def test_the_keyboard_reaches_the_menu_of_a_narrow_window(page, address):
    page.set_viewport_size({"width": 1000, "height": 700})
    page.goto(f"{address}docs/limits.html")
    while page.evaluate("document.activeElement.ariaLabel") != "Menu":
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.closest('main') === null")
    page.keyboard.press("Enter")
    page.wait_for_timeout(500)
    for _ in range(12):
        if (focused := page.locator(":focus")).inner_text().strip() == "Benchmarks":
            break
        page.keyboard.press("Tab")
    assert focused.bounding_box()["x"] >= 0
    page.keyboard.press("Enter")
    page.wait_for_url("**/benchmarks.html")


def test_a_missing_page_keeps_its_style_and_finds_the_site(browser, address):
    page = browser.new_page()
    assert page.goto(f"{address}docs/no/such.html").status == 404
    assert page.evaluate("getComputedStyle(document.body).fontFamily") == "sans-serif"
    page.locator(f"a[href='{address}']").click()
    page.get_by_role("heading", name="In five minutes").wait_for()
    page.close()


def test_the_page_of_diagnose_shows_its_advice_and_its_pictures(page, tmp_path):
    x, y = data.load_uci("concrete")
    header = ",".join([*"abcdefg", "<script>x</script>", "strength"])
    np.savetxt(tmp_path / "t.csv", np.c_[x, y][::8], delimiter=",", header=header, comments="")
    file, findings = diagnostics.diagnose(tmp_path / "t.csv", "strength", out=tmp_path / "t.html")
    page.goto(file.as_uri())
    assert page.locator("p").first.inner_text() == findings[2]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    assert page.get_by_text("<script>x</script>").is_visible()
    assert fits_a_phone(page)
