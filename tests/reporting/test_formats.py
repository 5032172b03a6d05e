from xml.etree import ElementTree

import pytest

from vetoline.quality.statistics.intervals import rate
from vetoline.reporting.charts import scale_of
from vetoline.reporting.document import Bars, Condition, Document, Plot, TextTable
from vetoline.reporting.formats import junit, markdown
from vetoline.reporting.rendering import html_page

ODD = "<script>alert(1)</script> | [a](b) @team \x1b[2J\nnext"
DOCUMENT = Document(
    "calibrate",
    ODD,
    [Condition("a", "pass"), Condition(ODD, "fail", ODD), Condition("c", "incomplete", "no data")],
    [
        TextTable(ODD, ["Case", ">N"], [[ODD, "1"]]),
        TextTable("More", ["Case"], [[ODD]], detail=True),
    ],
    [Plot(ODD, [(ODD, rate(2, 4)), ("empty", rate(0, 0))], 0.1)],
    [ODD],
    bars=[Bars(ODD, [(ODD, {"pass": 3, "fail": 1})])],
    figures={ODD: ODD},
)


def test_junit_shows_an_untested_check_as_an_error():
    (suite,) = ElementTree.fromstring(junit(DOCUMENT))
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[child.tag for child in one] for one in suite[:3]] == [[], ["failure"], ["error"]]


def test_markdown_keeps_text_as_text():
    text = markdown(DOCUMENT)
    assert text.startswith("## vetoline calibrate: FAILED")
    assert not any(live in text for live in ("<script", "[a](", "@team", "\x1b", "\nnext"))
    assert "&lt;script&gt;alert(1)&lt;/script&gt; \\| " in text


def test_markdown_fits_in_a_comment():
    tables = [TextTable("Long", ["Case"], [["x" * 200]] * 1000)] * 20
    assert len(markdown(Document("compare", "Many.", [], tables))) < 65_536


def test_the_page_stands_alone_and_keeps_text_as_text():
    page = html_page(DOCUMENT)
    assert not any(live in page for live in ("<script", "<link", "src=", "href=", "\x1b"))
    assert page.count('class="interval"') == 1 and ">undefined<" in page
    assert "--canvas" in page and "3 pass, 1 fail" in page


@pytest.mark.parametrize(
    ("rates", "limit", "ends"),
    [
        ([rate(1, 2)], None, (0, 1)),
        ([rate(980, 1000)], 0.95, (0.95, 0.99)),
        ([rate(0, 10_000)], None, (0, 0.001)),
        ([rate(0, 0)], 0.9, (0, 1)),
    ],
)
def test_a_plot_is_scaled_to_its_intervals_and_limit(rates, limit, ends):
    ticks = scale_of(Plot("", [("", one) for one in rates], limit)).ticks
    assert (ticks[0], ticks[-1]) == ends
