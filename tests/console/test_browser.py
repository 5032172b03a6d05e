"""The console in real Chromium, by keyboard."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from support.auditing import stored
from support.console import ROLES, Console, Graded
from support.contracts import CHECKS, output, write_contract
from support.grading import PLANTED_KEY
from support.parts import require

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

MARKUP = '<script>document.title = "ran"</script><img src="/drawn"><b>bold</b></div></textarea>'


@pytest.fixture
def page():
    require(None if shutil.which("chromium") else "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def in_a_thread(function, *args):
    """Playwright keeps an event loop running in this one."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *args).result()


def arrives_at(page, title):
    expect(page).to_have_title(f"{title} · vetoline")
    page.wait_for_load_state()


def test_a_case_goes_from_send_to_the_queue_and_is_overridden_by_keyboard(project, topics, page):
    write_contract(project, CHECKS)
    project.serve(*ROLES)
    console, asked_for = Console(project), []
    page.on("request", lambda request: asked_for.append(request.url))
    page.goto(console.address)
    expect(page).to_have_url(f"{console.url}/")
    page.get_by_role("link", name="vetoes").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    project.run("send", project.write("a.jsonl", [output("leak", f"{MARKUP} {PLANTED_KEY}")]))
    expect(page.locator("a.row")).to_contain_text("leak")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    arrives_at(page, "leak")
    expect(page.locator(".output .said")).to_have_text(f"{MARKUP} [MASKED:openai_key]")
    expect(page.locator(".output mark")).to_have_text("[MASKED:openai_key]")
    assert PLANTED_KEY[8:24] not in page.content()

    page.keyboard.press("o")
    page.keyboard.type("support-lead\n")
    page.keyboard.type("A revoked key")
    page.keyboard.press("Tab")
    page.keyboard.type("SEC-142\n")
    expect(page.get_by_role("status")).to_have_text("Overrode leak")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    first, second = in_a_thread(topics.records, "dispositions")
    assert (second.revision, second.supersedes, second.disposition) == (2, first.id, "pass")
    assert (second.override.owner, second.override.evidence) == ("support-lead", "SEC-142")
    assert [url for url in asked_for if "drawn" in url or not url.startswith(console.url)] == []


def test_an_audit_by_keyboard_on_a_phone(project, page):
    write_contract(project, CHECKS, sampling={"auditRate": 1})
    Graded(project, [output("wide", "x" * 900), output("fine")])
    console = Console(project)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(console.address)
    page.goto(f"{console.url}/case/wide?queue=audit")

    page.keyboard.press("p")
    page.keyboard.type("Qualität; 検査\n")
    expect(page.get_by_text("which differs")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("l")
    page.keyboard.type("pIt is a serial number\n")
    expect(page.get_by_text("It is a serial number")).to_be_visible()
    labels = [(x.criterion, x.label, x.by, x.blind) for x in in_a_thread(stored, project, "labels")]
    assert labels == [
        ("disposition", "pass", "Qualität; 検査", True),
        ("brevity", "pass", "Qualität; 検査", False),
    ]

    project.run("label", "wide", "--as", "fail", "--by", "security")
    expect(page.get_by_text("This case has changed")).to_be_visible()
    page.keyboard.press("j")
    arrives_at(page, "fine")
    for path in ("/", "/cases", "/case/wide"):
        page.goto(console.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
