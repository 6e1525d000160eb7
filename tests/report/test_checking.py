import shlex
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from ialg.errors import InputError
from ialg.report.findings import Finding, summarise
from tests.algebra.topics.oracle import Oracle, run
from tests.algebra.topics.test_claims import report


def test_claims_that_share_an_experiment_run_it_once(oracle):
    class Counting(Oracle):
        passes = 0

        def forward(self, *arguments):
            self.passes += 1
            return super().forward(*arguments)

    one, two = Counting(), Counting()
    report(replace(oracle, model=one), only=["identity-demotion"])
    report(replace(oracle, model=two), only=["query-promotion", "identity-demotion"])
    assert one.passes == two.passes > 0


def test_a_cancelled_report_stops_and_writes_nothing(plain_run, tmp_path):
    def cancel(done, what):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        report(plain_run, None, cancel, only=["copy", "commute"], out=tmp_path / "r.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": ["copy-hed"]}, "Did you mean 'copy-head'"),
        ({"out": "run.toml"}, "end run.toml in .html"),
        ({"out": "no/such/report.html"}, "folder does not exist"),
        ({"others": ["no/such"]}, "no run at no/such"),
        ({"pretrained": ["some/model"]}, "None of these claims about plain reads --pretrained"),
        ({"only": ["copy"], "others": ["demo"]}, "reads --others"),
        ({"size": 0}, "Bad value for size"),
    ],
)
def test_bad_input_is_refused_before_any_work(plain_run, options, cause):
    with pytest.raises(InputError, match=cause):
        report(plain_run, None, lambda *_: pytest.fail("it began"), **options)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_a_runs_name_stays_text(plain_run, tmp_path):
    name = "<script>alert(1)<b x=\"'>{{7*7}} $a$ é"
    copy, out = shutil.copytree(plain_run.path, tmp_path / name), tmp_path / "report.html"
    rows = report(copy, only=["query-promotion", "identity-demotion", "copy", "seeds"], out=out)
    page = Page(out.read_text("utf-8"))
    tags = [tag for tag, _ in page.tags]
    assert not {"script", "b", "link"} & set(tags) and f"Findings on {name}" in page.texts
    assert tags.count("img") >= tags.count("figure") == 3
    anchors = {f"#{a['id']}" for _, a in page.tags if "id" in a}
    assert {a["href"] for _, a in page.tags if "href" in a} <= anchors
    assert all(a["src"].startswith("data:image/svg+xml") for _, a in page.tags if "src" in a)
    for row in rows.values():
        assert {row["claim"], row["rule"], row["detail"], *row["commands"]} <= set(page.texts)
    assert "Identity: fails" in page.texts and rows["copy"]["what"] in page.texts
    assert any(rows["query-promotion"]["revised"] in text for text in page.texts)
    assert shlex.split(rows["copy"]["commands"][0])[2] == str(copy)


def test_the_summary_claims_no_more_than_its_rows():
    def row(topic, holds):
        words = dict.fromkeys(("claim", "paper", "detail", "rule"), "")
        return Finding(
            id=f"{topic}-{holds}", topic=topic, holds=holds, about_learning=True, **words
        )

    topics = {"a": [True], "b": [True, None], "c": [True, False], "d": [False, None], "e": [None]}
    found = summarise([row(topic, holds) for topic in topics for holds in topics[topic]])
    verdicts = [summary.verdict for summary in found]
    assert verdicts == ["holds", "holds where tested", "holds in part", "fails", "untested"]
    assert (found[2].hold, found[2].fail, found[2].untested) == (("c-True",), ("c-False",), ())


def test_a_mechanism_does_not_hold_on_the_few_claims_that_were_asked_for(oracle):
    (summary,) = run("report", oracle, only=["copy"], size=0.1).summary
    assert summary.verdict == "holds where tested"
