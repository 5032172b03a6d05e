"""The console in real Chromium, as reviewers use it, on a store and on Kafka.

The tests of a host share one log, in which each has cases of its own.
"""

import asyncio
import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode, urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from support.commands import Project
from support.console import HOSTS, ROLES, Console
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import NOW, PLANTED_KEY, tool
from support.judge_server import JudgeServer, failure
from support.parts import require
from support.topics import Topics
from support.traces import TOOLS, TRACE
from vetoline.schemas.alerts import Alert
from vetoline.schemas.topics import Topic
from vetoline.streams.log import records_of
from vetoline.streams.opening import open_log

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
# To keep the suite short, what does not depend on the host is tried on one.
on_a_store = pytest.mark.parametrize("site", ["store"], indirect=True)

MARKUP = '<script>document.title = "ran"</script><img src="/drawn"><b>bold</b></div></textarea>'
LEAK, LONG = f"Use {PLANTED_KEY}.", "word " * 100
LEAKS = {"overridden": 1, "dispute": 1, "race": 3, "selected": 2, "restart": 1}


def transcript(steps, offending):
    calls = [tool("delete_account" if n == offending else "look", step=n) for n in range(steps)]
    said = [{"role": "assistant", "tool_calls": [call]} for call in calls]
    return [{"role": "user", "content": "Go"}, *said, {"role": "assistant", "content": "Done."}]


OUTPUTS = [
    output("markup", f"{MARKUP} {PLANTED_KEY}", slices={"test": "markup"}),
    *(output(f"{t}-{n}", LEAK, slices={"test": t}) for t, k in LEAKS.items() for n in range(k)),
    output("audited-veto", LEAK, slices={"audit": "yes"}),
    output("audited-wide", "x" * 900, slices={"audit": "yes"}),
    output("audited-long", LONG, slices={"audit": "yes", "prompt": "v2"}),
    output("audited-long", slices={"audit": "yes", "prompt": "v1"}),
    {"id": "late-call", "messages": transcript(450, 420)},
    output("escaped", json.dumps({"answer": "First\nsecondline crème 🙂"})),
    output("chinese", "我们已经为您办理退款手续。", source={"trace_id": TRACE}),
    *(output("twin", text) for text in ("The elder.", "The younger.")),
    # The last two of sixty users get answers that are too long from the second prompt.
    *(
        output(
            f"u{n}", LONG if v == "v2" and n > 57 else v, slices={"user": f"{n:02}", "prompt": v}
        )
        for v in ("v1", "v2")
        for n in range(60)
    ),
]
UNREADABLE = [{"id": f"odd{n}", "odd": {"words": "Fine."}} for n in range(53)]
UNJUDGED = output("unjudged", slices={"judged": "yes"})


def in_a_thread(function, *args):
    """Playwright keeps an event loop running in this one."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *args).result()


class Site:
    """The outputs above, graded while the judge is down, and their console."""

    def __init__(self, project, topics):
        self.project, self.topics = project, topics
        judge = JUDGES[0] | {"applies": '"judged" in slices'}
        routes = [{"route": "audit", "slices": {"audit": ["yes"]}}]
        write_contract(project, [*CHECKS, TOOLS, judge], routes=routes, timeoutSeconds=3600)
        rows = [*OUTPUTS, UNJUDGED, *UNREADABLE]
        if topics:
            project.env |= topics.env
            topics.put("outputs", [json.dumps(row).encode() for row in rows])
            project.start("serve", *ROLES)
            topics.wait_for("dispositions", len(OUTPUTS))
        else:
            project.run("grade", project.write("outputs.jsonl", rows), exits=3)
        self.console = Console(project)

    def with_log(self, use):
        async def used():
            place = self.topics.cluster if self.topics else self.project.folder / ".vetoline"
            async with open_log(place) as log:
                return await use(log)

        return in_a_thread(asyncio.run, used())

    def records(self, topic, case_id):
        """Of the cases with this id."""
        decisions = self.with_log(lambda log: records_of(log, Topic.DISPOSITIONS, case_id))
        keys = {one.case_key for one in decisions if one.case_id == case_id}
        found = self.with_log(lambda log: records_of(log, Topic(topic)))
        return [one for one in found if one.case_key in keys]


@pytest.fixture(scope="module")
def browser(request):
    require(None if shutil.which("chromium") else "chromium")
    # The broker cannot be started once Playwright's event loop runs.
    own = (item for item in request.session.items if item.path == request.path)
    if any(item.get_closest_marker("kafka") for item in own):
        request.getfixturevalue("broker")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )


@pytest.fixture(scope="module", params=HOSTS)
def site(request, browser, tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("site"))) as project, JudgeServer() as judge:
        judge.script = failure(400)
        project.use_judge(judge)
        broker = request.param == "kafka" and request.getfixturevalue("broker")
        yield in_a_thread(lambda: Site(project, broker and Topics(broker.address)))


@pytest.fixture(scope="module")
def tabs(browser):
    """Two reviewers' tabs. A new one costs more than most tests do."""
    return [browser.new_page(), browser.new_page()]


@pytest.fixture
def visit(tabs, site):
    """Opens a path in the next tab, with no cookies, and signed in unless `by` is None."""
    free, errors = iter(tabs), []

    def opened(path, by="support-lead", width=1280):
        page, url = next(free), site.console.url
        page.once("pageerror", lambda error: errors.append(error))
        page.set_viewport_size({"width": width, "height": 800})
        page.context.clear_cookies()
        if by:
            page.context.add_cookies([{"name": "vetoline-reviewer", "value": by, "url": url}])
        token = "" if by is None else f"{'&' if '?' in path else '?'}token={site.console.token}"
        page.goto(url + path + token)
        return page

    yield opened
    assert errors == []


def go_to(page, path):
    page.goto(urljoin(page.url, path))


def arrives_at(page, title):
    expect(page).to_have_title(f"{title} · vetoline")
    page.wait_for_load_state()


def override(page, reason="A revoked key", first=""):
    """By keyboard. `first` is typed before the reason: a name, or a disposition's letter."""
    page.keyboard.press("o")
    page.keyboard.type(first + reason)
    page.keyboard.press("Tab")
    page.keyboard.type("SEC-142\n")


def saved(page, toast):
    expect(page.get_by_role("status")).to_have_text(toast)
    page.wait_for_load_state()


def listed(page):
    return page.locator("a.row .what b")


def queue_of(test):
    return f"?queue=vetoes&slice=test={test}"


def test_a_veto_is_opened_from_its_queue_and_overridden_by_keyboard(site, visit):
    page, asked_for = visit(f"/cases{queue_of('markup')}", by=""), []
    page.on("request", lambda request: asked_for.append(request.url))
    assert "token" not in page.url
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    arrives_at(page, "markup")
    expect(page.locator(".output .said")).to_have_text(f"{MARKUP} [MASKED:openai_key]")
    expect(page.locator(".output mark")).to_have_text("[MASKED:openai_key]")
    assert PLANTED_KEY[8:24] not in page.content()

    override(page, first="Qualität; 検査\n")
    saved(page, "Overrode markup")
    expect(listed(page)).to_have_count(0)
    first, second = site.records("dispositions", "markup")
    assert (second.revision, second.supersedes, second.disposition) == (2, first.id, "pass")
    assert (second.override.owner, second.override.evidence) == ("Qualität; 検査", "SEC-142")
    assert [url for url in asked_for if "drawn" in url or site.console.url not in url] == []


@on_a_store
def test_agreeing_with_an_override_says_so(site, visit):
    page = visit("/case/overridden-0", "security")
    expect(page.locator(".agree")).to_contain_text("Agree with the policy: fail")
    override(page)
    saved(page, "Overrode overridden-0")
    page = visit("/case/overridden-0")
    page.get_by_role("button", name="Agree with the override: pass").click()
    saved(page, "Agreed with overridden-0")
    (label,) = site.records("labels", "overridden-0")
    assert (label.label, label.rationale) == ("pass", "Agrees with the override by security.")


@on_a_store
def test_a_dispute_moves_on_and_waits_for_someone_to_settle_it(visit):
    page = visit("/case/dispute-0", "security")
    page.keyboard.press("l")
    page.get_by_label("Criterion").select_option("disposition")
    page.get_by_role("radio", name="pass").press("p")
    page.keyboard.press("Enter")
    saved(page, "Labelled dispute-0")

    page = visit(f"/case/dispute-0{queue_of('dispute')}")
    page.keyboard.press("a")
    arrives_at(page, "vetoes")
    page.get_by_role("link", name="Disputed 1").click()
    page.locator("a.row").click()
    expect(page.get_by_text("security says pass; support-lead says fail.")).to_be_visible()
    page.wait_for_load_state()
    override(page, "It is a live key", first="f")
    saved(page, "Overrode dispute-0")
    expect(page.get_by_text("Disputed")).to_have_count(0)


def test_two_reviewers_get_different_cases_and_the_second_save_is_refused(site, visit):
    ours, theirs = (visit(f"/cases{queue_of('race')}", by) for by in ("on-call", "security"))
    for page in (ours, theirs):
        page.get_by_role("link", name="Start reviewing").click()
        expect(page.locator("#case")).to_be_visible()
    contested = ours.title().split()[0]
    assert theirs.title() != ours.title()

    theirs.goto(ours.url)
    expect(theirs.get_by_text("on-call has this case open too")).to_be_visible()
    ours.keyboard.press("a")
    saved(ours, f"Agreed with {contested}")
    override(theirs, "My own words")
    expect(theirs.get_by_role("alert")).to_contain_text("on-call has labelled its disposition fail")
    expect(theirs.get_by_label("Reason")).to_have_value("My own words")
    assert len(site.records("dispositions", contested)) == 1

    opened, withdrawn = site.records("reviews", contested)
    assert (withdrawn.route, withdrawn.action) == ("vetoes", "withdraw")
    assert withdrawn.id != opened.id


def test_whoever_overrides_an_audited_veto_sees_the_revision(site, visit):
    page = visit("/case/audited-veto?queue=vetoes&slice=audit=yes")
    override(page)
    page.get_by_role("status").get_by_role("link").click()
    expect(page.get_by_text("Overridden by support-lead")).to_be_visible()
    other = site.console.get("/case/audited-veto", by="auditor").text
    assert "Should this output have gone out?" in other and "Overridden" not in other


@on_a_store
def test_an_audit_on_a_phone_still_differs_after_an_override_to_match(site, visit):
    page = visit("/case/audited-wide?queue=audit", "auditor", width=360)
    page.keyboard.press("p")
    saved(page, "Labelled audited-wide")
    differs = page.get_by_text("auditor said pass, which differs from the policy's fail")
    expect(differs).to_be_visible()
    go_to(page, "/case/audited-wide")
    override(page)
    saved(page, "Overrode audited-wide")
    expect(differs).to_be_visible()
    assert [(x.label, x.blind) for x in site.records("labels", "audited-wide")] == [("pass", True)]
    for path in ("/case/audited-wide", "/", "/cases", "/dead-letters"):
        go_to(page, path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


@on_a_store
def test_a_call_after_message_400_is_marked_where_it_happened(visit):
    page = visit("/case/late-call")
    expect(page.locator(".output .call")).to_have_count(0)
    steps = page.locator(".call:visible").all_inner_texts()
    assert [int(text.split()[-1]) for text in steps] == [419, 420, 421, 448, 449]
    expect(page.locator(".objected")).to_contain_text("delete_account")
    expect(page.locator(".cut:visible")).to_have_text(
        ["20 messages left out", "26 messages left out"]
    )


@on_a_store
def test_keys_turn_the_page_and_back_undoes_a_filter(visit):
    page = visit("/cases?slice=prompt=v1")
    first = listed(page).all_inner_texts()
    page.locator("a.row").last.press("j")
    expect(listed(page)).to_have_count(11)
    expect(page.locator("a.row").first).to_be_focused()
    page.keyboard.press("k")
    expect(listed(page)).to_have_text(first)
    expect(page.locator("a.row").last).to_be_focused()

    page.get_by_label("disposition").select_option("fail")
    expect(listed(page)).to_have_count(0)
    page.go_back()
    expect(listed(page)).to_have_count(50)
    expect(page.get_by_label("disposition")).to_have_value("")


def test_updates_go_on_around_selected_text(site, visit):
    page = visit(f"/cases{queue_of('selected')}")
    gone, kept = listed(page).all_inner_texts()
    listed(page).last.select_text()
    site.console.submit(site.console.get(f"/case/{gone}"), "agree")
    expect(listed(page)).to_have_text([kept])
    assert page.evaluate("getSelection().toString()") == kept


@on_a_store
def test_signing_in_opens_the_case_of_the_link(site, visit):
    page = visit("/case/chinese", by=None)
    for token in ("not the token", site.console.token):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
    arrives_at(page, "chinese")


def test_search_reads_escapes_chinese_trace_ids_and_keys(site, visit):
    page = visit("/cases")
    page.keyboard.press("/")
    page.keyboard.type("退款\n")
    expect(listed(page)).to_have_text(["chinese"])
    key = site.records("dispositions", "escaped")[0].case_key
    wanted = {"secondline": ["escaped"], "Crème": ["escaped"], key: ["escaped"], "款退": []}
    for text, ids in (wanted | {TRACE.upper(): ["chinese"]}).items():
        assert site.console.get(f"/cases?{urlencode({'q': text})}").ids == ids, text


@on_a_store
def test_a_range_of_time_is_picked_on_the_overview_and_on_every_list(site, visit):
    page = visit("/")
    page.keyboard.press("t")
    page.get_by_label("From").fill("2001-02-03T13:00")
    page.get_by_label("Until").fill("2001-02-03T18:00")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("button", name="2001-02-03 13:00 to 18:00")).to_be_visible()
    expect(page.get_by_text("No cases in this range")).to_be_visible()

    go_to(page, "/cases?slice=user=07&until=2001-02-03T18:00")
    expect(listed(page)).to_have_count(0)
    page.keyboard.press("t")
    page.get_by_role("link", name="Day").click()
    expect(listed(page)).to_have_text(["u7", "u7"])
    for path in ("/cases?queue=vetoes&", "/alerts?", "/dead-letters?"):
        shown = site.console.get(f"{path}until=2001-02-03")
        assert "Until 2001-02-03" in shown.text and not shown.find('class="events"|class="row"')


@on_a_store
def test_the_worst_of_many_slices_are_shown_and_any_can_be_chosen(visit):
    page = visit("/")
    expect(page.get_by_role("link", name="user=59")).to_be_visible()
    go_to(page, "/cases")
    page.get_by_label("slice").fill("user=")
    expect(page.locator("#slices option").nth(0)).to_have_text("user=58")
    page.get_by_label("slice").fill("user=55")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text(["u55", "u55"])


def test_an_alert_opens_its_own_case_of_two_with_one_id(site, visit):
    keys = [one.case_key for one in site.records("dispositions", "twin")]
    about = {"kind": "judge_cap", "subject": "judges", "message": "Capped.", "at": NOW}
    alert = Alert(id="a", state="begin", case_ids=["twin", "twin"], case_keys=keys, **about)
    site.with_log(lambda log: log.append(Topic.ALERTS, [alert]))
    page = visit("/alerts")
    for n, key in enumerate(keys):
        page.get_by_role("link", name="twin").nth(n).click()
        expect(page.locator(".details")).to_contain_text(key)
        page.go_back()
    assert "the latest of several cases" in site.console.get("/case/twin").text


def test_a_judge_that_is_down_shows_as_pending_or_incomplete_with_retry(site, visit):
    notice = visit("/").locator(".notice", has_text="vetoline retry")
    expect(notice).to_contain_text("1 case pending" if site.topics else "1 case incomplete")


def test_dead_letters_are_paged_and_leave_when_their_command_is_run(site, visit):
    page = visit("/dead-letters")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".events li")).to_have_count(3)
    _, *command = shlex.split(page.locator(".command").first.inner_text())
    site.project.run(*command, "--map", "output=odd.words")
    expect(page.locator(".events li")).to_have_count(2)


def test_the_gate_says_that_it_is_shut_and_why(site, visit):
    page = visit("/gate")
    expect(page.get_by_role("heading", name="The gate is shut for")).to_be_visible()
    expect(page.locator(".checks tr", has_text="with 0 allowed").first).to_contain_text("failed")
    assert "audited" not in page.locator("main").inner_text()
    page.get_by_role("link", name="Vetoed cases").click()
    expect(listed(page).filter(has_text="late-call")).to_be_visible()


def test_a_failure_mode_opens_its_cases_but_none_that_awaits_its_audit(visit):
    page = visit("/failures?slice=prompt=v2")
    mode = page.locator(".modes a.row")
    expect(mode.locator(".figure b")).to_have_text("2")
    mode.click()
    expect(page.locator("h1")).to_contain_text("brevity")
    ids = listed(page).all_inner_texts()
    assert sorted(ids) == ["u58", "u59"]
    page.locator("a.row").first.click()
    arrives_at(page, ids[0])
    page.keyboard.press("j")
    arrives_at(page, ids[1])


def test_two_versions_are_compared_and_an_audited_case_is_not_named(visit):
    page = visit("/compare")
    page.get_by_label("Compare by").select_option("prompt")
    expect(page.get_by_role("heading", name="between prompt=v1 and prompt=v2")).to_be_visible()
    expect(page.get_by_text("Hidden until their audit: 1 changed case.")).to_be_visible()
    assert "audited" not in page.locator("main").inner_text()
    page.get_by_role("link", name="u59").click()
    expect(page.locator(".decision")).to_contain_text("brevity failed")


@on_a_store
def test_an_override_outlasts_a_dropped_network_and_a_restart(site, visit):
    page = visit("/case/restart-0")
    site.console.running.stop()
    override(page, "My own words")
    expect(page.get_by_role("alert")).to_contain_text("What you typed is kept")

    site.console = Console(site.project, "--port", site.console.host.split(":")[1])
    page.keyboard.press("Enter")
    page.get_by_label("Token").fill(site.console.token)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_have_value("My own words")
    page.keyboard.press("Enter")
    saved(page, "Overrode restart-0")
    assert site.records("dispositions", "restart-0")[-1].override.reason == "My own words"
