"""What the pages show of a store, and who may see them."""

import re
from contextlib import closing

import pytest

from support.commands import Project
from support.console import Console
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import NOW, PLANTED_KEY
from support.judge_server import JudgeServer, failure, verdict
from vetoline.schemas.alerts import Alert
from vetoline.schemas.topics import Topic
from vetoline.streams.embedded.store import Store

ADDRESS = "pat@shop-mail.org"
NASTY = f'<img src=x onerror="alert(1)">{{{{ 7*7 }}}} {PLANTED_KEY} {ADDRESS} \u202e\x1b'
PAGES = ("/", "/cases", "/case/c1", "/alerts", "/dead-letters", "/changes", "/nowhere")
PAGES += ("/gate", "/failures")


def judging(request):
    if "Answer c3." in request.text:
        return failure(400)
    return verdict("fail", 'It says "Answer c2".') if "Answer c2." in request.text else None


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    nasty = output(NASTY, NASTY, slices={NASTY: NASTY}, source={NASTY: NASTY})
    nasty |= {"conversation_id": NASTY}
    call = {"function": {"name": NASTY, "arguments": NASTY}}
    nasty["item"] = {NASTY: [NASTY], "messages": [{"role": NASTY, "content": NASTY}]}
    nasty["sample"]["output_tools"] = [call]
    rows = [output(f"c{n}", slices={"language": "de" if n % 3 else "en"}) for n in range(60)]
    rows += [nasty, output("huge", "filler " * 50_000 + PLANTED_KEY + " filler" * 50_000), [NASTY]]
    with closing(Project(tmp_path_factory.mktemp("pages"))) as project, JudgeServer() as judge:
        judge.script = judging
        project.use_judge(judge)
        write_contract(project, [*CHECKS, {"type": "pii_scan", "name": "pii"}, JUDGES[0]])
        project.run("grade", project.write("a.jsonl", rows), exits=3)
        console = Console(project)
        console.project = project
        yield console


@pytest.mark.parametrize("path", PAGES)
def test_nothing_is_shown_without_the_token(console, path):
    for page in (
        console.send(path),
        console.send(f"{path}?token=wr%C3%B6ng"),
        console.send(path, headers={"Authorization": "Bearer wrong"}),
    ):
        assert (page.status, "Answer" in page.html) == (401, False)


def test_the_printed_address_and_the_form_sign_in(console):
    assert console.url.startswith("http://127.0.0.1:")
    for page in (
        console.send(console.address.removeprefix(console.url)),
        console.send("/sign-in", {"token": console.token}),
    ):
        cookie = page.headers["Set-Cookie"]
        assert "HttpOnly" in cookie and console.token not in cookie + page.html
        assert console.send("/cases", headers={"Cookie": cookie.split(";")[0]}).size == 62
    assert console.send("/sign-in", {"token": "wrong"}).status == 401
    for wanted, opened in {
        "/cases?q=a": "/cases?q=a",
        "//shop.test": "/",
        "/\\shop.test": "/",
    }.items():
        signed_in = console.send("/sign-in", {"token": console.token, "next": wanted})
        assert signed_in.headers["Location"] == opened
    assert console.send("/healthz").html == '{"status": "ok"}'


def test_each_number_of_the_overview_opens_exactly_its_cases(console):
    for since in ("", "24h"):
        page = console.get(f"/?since={since}").html.partition('id="overview"')[2]
        links = re.findall(r'href="(/cases[^"]*)"[^>]*>(.*?)</a>', page, re.DOTALL)
        counted = {
            href.replace("&amp;", "&"): int(found[1])
            for href, inner in links
            if (found := re.search(r"(?:^|>)(\d+)(?:$|<| (?!min))", inner))
        }
        assert len(counted) > 25
        assert {href: console.get(href).size for href in counted} == counted


def test_the_overview_has_each_graders_rates_and_spending(console):
    text = console.get("/").text
    assert re.search(r"grounded .*? 93\.5% 58 1\.6% 1 0 1\.6% 1 2 0 0", text)
    assert re.search(r"Cost grounded 60 [\d.]+ m?s [\d.]+ m?s 5,900 1,180 unknown", text)


def test_lists_are_filtered_searched_and_paged(console):
    first = console.get("/cases")
    second = console.get(first.find(r'rel="next" href="(.*?)"')[0])
    assert (len(first.ids), len({*first.ids, *second.ids})) == (50, 62)
    assert console.get("/cases?q=answer+C17").ids == ["c17"]
    assert console.get("/cases?slice=language%3Den&disposition=incomplete").ids == ["c3"]
    assert console.get("/cases?queue=incomplete").ids == ["c3"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/cases?q=%22+OR+(*%00+NEAR", 200),
        ("/cases?q=%22&slice=%ff&order=sideways", 200),
        ("/cases?since=0001-01-01&until=9999-12-31", 200),
        ("/cases?since=yesterday", 400),
        ("/cases?after=9999999999999999999", 400),
        ("/?since=1y", 400),
        ("/?since=0001-01-01&until=9999-12-31", 200),
        ("/gate?since=1h&until=2h", 400),
        ("/cases?mode=gone&before=7", 404),
        ("/case/c1?since=yesterday", 400),
        ("/case/%22%ff%00", 404),
    ],
)
def test_an_odd_address_gets_a_page_and_never_a_traceback(console, path, status):
    assert console.get(path).status == status
    assert "Traceback" not in console.running.output


def test_a_case_says_what_each_grader_saw_and_which_clause_decided(console):
    page = console.get("/case/c2")
    assert "grounded failed, and its severity is above info Decided by severity" in page.text
    assert page.find(r'data-grader="grounded">(.*?)</mark>') == ["Answer c2"]
    assert "The output is grounded." in console.get("/case/c2?whole=1").text


def test_a_huge_output_is_cut_around_its_evidence(console):
    page = console.get("/case/huge")
    assert len(page.html) < 100_000 and "<mark" in page.html and "Show all of it" in page.text
    assert console.get("/case/huge?whole=1").html.count("filler") >= 100_000


def test_markup_stays_text_and_secrets_stay_masked_everywhere(console):
    (link,) = console.get("/cases?q=onerror").find(r'class="row" id="\S+" href="(.*?)"')
    for path in (*PAGES, link, f"{link}&whole=1"):
        shown = console.get(path).html
        found = [x for x in ("<img", PLANTED_KEY[8:24], ADDRESS, "\u202e", "\x1b") if x in shown]
        assert found == [], path
    assert '<img src=x onerror="alert(1)">{{ 7*7 }} [MASKED:' in console.get(link).text
    assert console.get(f"/cases?q={PLANTED_KEY}").size == 0
    files = console.project.folder.glob(".vetoline/read-model/**/cache.sqlite*")
    index = b"".join(path.read_bytes() for path in files)
    assert b"onerror" in index
    assert PLANTED_KEY[12:24].lower().encode() not in index.lower()


def test_dead_letters_alerts_and_a_freeze_are_shown(console):
    assert "a.jsonl:63" in console.get("/dead-letters").text
    fields = {"kind": "veto_rate", "subject": "pii", "message": "It jumped.", "case_ids": ["c2"]}
    alert = Alert(id="a", state="begin", freezes=True, at=NOW, **fields)
    with closing(Store(console.project.folder / ".vetoline")) as store, store.transaction():
        store.append(1, Topic.ALERTS, [alert])
    console.wait_until("/cases", lambda page: "The gate is frozen. It jumped." in page.text)
    assert console.get("/alerts").find(r'class="chip" href="(.*?)"') == ["/case/c2"]

    console.project.run("unfreeze", "--owner", "security", "--reason", "Looked into it")
    page = console.wait_until("/alerts", lambda page: "The gate is frozen" not in page.text)
    assert "Looked into it" in page.text


def test_vetoes_that_sampling_kept_alone_give_no_rates(project):
    write_contract(project, CHECKS, sampling={"rate": 0})
    project.run("grade", project.write("a.jsonl", [output("leak", PLANTED_KEY), output("fine")]))
    page = Console(project).get("/").text
    assert "sampled too thinly for rates" in page and "<b>100" not in page
