"""Every page in chromium. Each test also fails on a console error, a dialog or a request to anywhere else."""

from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect

import spanlab
from spanlab.evals import load_dataset
from spanlab.model import Batch
from tests.support import corpus, pages, spans
from tests.support.browser import chromium, dashboard

PHONE = {"width": 375, "height": 740}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, problems = context.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    own = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("request", lambda r: (r.url.startswith(own) and "/owned" not in r.url[:40]) or problems.append(r.url))
    yield page
    context.close()
    assert problems == []


def served(location, text):
    with spanlab.open_store(location) as store:
        runs = pages.evaluate(store, text)
        with dashboard(location) as url:
            yield SimpleNamespace(url=url, store=store, runs=runs, addresses=pages.addresses(store, runs))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with spanlab.open_store(tmp_path_factory.mktemp("corpus") / "spans.db") as store:
        for name in corpus.recordings():
            store.add(corpus.batch(name))
    yield from served(store.location, "Is helpful")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    with spanlab.open_store(tmp_path_factory.mktemp("hostile") / "spans.db") as store:
        pages.add_hostile(store)
    yield from served(store.location, pages.HOSTILE_NAME)


def assert_sound(page):
    """With everything unfolded, nothing has run or been planted, and nothing is wider than the window."""
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    state = page.evaluate(
        "[window.owned, document.querySelector('.owned'), document.documentElement.scrollWidth > innerWidth]"
    )
    assert state == [None, None, False], page.url


def visit_spans(page):
    for item in page.get_by_role("treeitem").all():
        item.click()
        expect(page.locator(".panel header .id")).to_have_attribute("data-copy", item.get_attribute("id")[1:])
        assert_sound(page)


@pytest.mark.parametrize("data", ["real", "hostile"])
def test_every_page_on_a_desktop_and_a_phone(page, request, data):
    site = request.getfixturevalue(data)
    for address in site.addresses.values():
        page.set_viewport_size({"width": 1280, "height": 800})
        assert page.goto(site.url + address).ok, address
        assert_sound(page)
        page.set_viewport_size(PHONE)
        assert_sound(page)
    page.goto(site.url + site.addresses["trace"])
    visit_spans(page)


def test_every_trace_and_span_of_the_corpus_has_a_page(real):
    with httpx2.Client(base_url=real.url) as web:
        for trace in real.store.iter_traces():
            web.get(f"/traces/{trace.trace_id}").raise_for_status()
            for span in trace.spans[1:]:
                web.get(f"/traces/{trace.trace_id}/spans/{span.span_id}").raise_for_status()


@pytest.mark.parametrize("data", ["real", "hostile"])
def test_the_export_works_from_a_file(page, request, cli, project, data):
    store = request.getfixturevalue(data).store
    cli("dashboard", "--export", "report.html", "--store", store.location, "--type", "tool")
    page.goto((project / "report.html").as_uri())
    assert_sound(page)
    page.locator(".rows th", has_text="Spans").click()
    counts = [int(text) for text in page.locator(".rows tbody td:nth-child(5)").all_inner_texts()]
    assert counts == sorted((row.spans for row in store.trace_summaries(kind="tool")), reverse=True)
    page.locator(".rows tbody tr").last.click()
    expect(page.locator("dialog .panel h2")).to_be_visible()
    visit_spans(page)
    page.reload()
    expect(page.get_by_role("treeitem").last).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    page.get_by_label("Filter the traces").fill("no such words")
    expect(page.locator(".rows tbody tr:visible")).to_have_count(0)


def test_the_standalone_reports_work_from_files(page, hostile, cli, project):
    cli("evals", hostile.runs.after, "-o", "run.html", "--store", hostile.store.location)
    cli("triage", "-o", "triage.html", "--store", hostile.store.location)
    hostile.runs.comparison.to_html("compare.html")
    for name in ("run", "triage", "compare"):
        page.goto((project / f"{name}.html").as_uri())
        assert_sound(page)
        page.locator("main a[href^='#']").first.click()
        expect(page.locator("dialog .panel h2")).to_be_visible()
        assert_sound(page)


def test_an_image_that_the_span_holds_is_shown_and_a_remote_one_is_not(page, hostile):
    page.goto(f"{hostile.url}/traces/{spans.trace_id('first')}?span={spans.span_id('first call')}")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1, 1]
    expect(page.locator(".panel")).to_contain_text("not fetched: /owned.png")


def test_search_sort_and_compare_from_the_list(page, real):
    page.goto(f"{real.url}/traces")
    page.keyboard.press("/")
    page.keyboard.type("weather\n")
    page.wait_for_url("**/traces?search=weather")
    page.get_by_label("Kind").select_option("tool")
    page.wait_for_url("**/traces?search=weather&kind=tool")
    page.get_by_role("link", name="Duration").click()
    page.wait_for_url("**&order=-duration")
    slowest = real.store.trace_summaries(search="weather", kind="tool", order="-duration", limit=2)
    for row in slowest:
        page.locator(f"[data-pick='{row.trace_id}']").check()
    page.get_by_role("link", name="Compare the two").click()
    expect(page.locator("h1")).to_have_text("Two traces, aligned")
    page.go_back()
    page.keyboard.type("jj\n")
    page.wait_for_url(f"**/traces/{slowest[1].trace_id}")


def test_a_trace_by_keyboard_with_its_commands_label_and_case(page, real, project):
    trace = corpus.trace("pydantic-ai-v5", "agent")
    call = trace.model_calls[0]
    page.goto(f"{real.url}/traces/{trace.trace_id}")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("[role=treeitem]:visible")).to_have_count(1)
    for key in ("ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Copy replay command").click()
    expect(page.locator("#toast")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"spanlab replay {call.span_id}"
    page.get_by_role("button", name="Next error").click()
    expect(page.locator(".panel .notice.bad")).to_be_visible()
    page.keyboard.type("nToo slow\nf")
    expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")
    assert [(s.passed, s.reason) for s in real.store.scores(name="human", trace_id=trace.trace_id)] == [
        (False, "Too slow")
    ]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download case").first.click()
    download.value.save_as(path := project / download.value.suggested_filename)
    assert [case.expected_output for case in load_dataset(path).cases] == [trace.output]


def test_the_labelling_queue_by_keyboard(page, real):
    page.goto(f"{real.url}/label")
    for count, key in enumerate("pfp", 1):
        page.keyboard.press(key)
        expect(page.locator(".meta")).to_contain_text(f"{count} label")
    page.keyboard.press("s")
    page.wait_for_url("**skip=1")
    assert [label.passed for label in real.store.scores(name="Is helpful", source="human")] == [True, False, True]


def test_the_theme_follows_the_system_until_it_is_chosen(page, real):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{real.url}/evals")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 20)")
    page.get_by_role("button", name="Switch between dark and light").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_traces_appear_by_themselves_and_a_huge_one_opens_whole(page, project):
    with spanlab.open_store(project / "new.db") as store, dashboard(store.location) as url:
        page.goto(f"{url}/traces")
        expect(page.locator("h1")).to_have_text("Send your first trace")
        store.add(Batch([spans.agent("first", trace="first")]))
        expect(page.locator(".rows tbody tr")).to_have_count(1)
        store.add(
            Batch([spans.agent("big", at=1), *(spans.tool(f"step{n}", parent="big", at=2 + n) for n in range(4999))])
        )
        page.get_by_role("link", name="invoke_agent big").click()
        expect(page.locator("[role=treeitem]")).to_have_count(5000)
        bar = "bar => getComputedStyle(bar, '::after').backgroundImage"
        assert page.locator("[data-bar]").first.evaluate(bar).count("rgb(59, 130, 246)") == 2
        page.keyboard.press("End")
        expect(page.locator(".panel h2")).to_contain_text("step4998")
        expect(page.locator("[aria-selected]")).to_be_in_viewport()
        page.goto("about:blank")


def test_a_file_holds_a_large_traces_waterfall_and_its_failures(page, cli, project, monkeypatch):
    monkeypatch.setattr("spanlab.reports.html.traces.MOST_PANELS", 3)
    steps = [spans.tool(f"step{n}", parent="big", at=1 + n, error="Down" if n == 8 else None) for n in range(10)]
    with spanlab.open_store() as store:
        store.add(Batch([spans.agent("big"), *steps]))
    assert cli("dashboard", "--export", "large.html").exit_code == 0
    page.goto(f"{(project / 'large.html').as_uri()}#{spans.trace_id('t')}/{spans.span_id('step5')}")
    expect(page.locator("[role=treeitem]")).to_have_count(11)
    expect(page.locator(".panel")).to_contain_text("does not hold the details")
    page.get_by_role("button", name="Next error").click()
    expect(page.locator(".panel h2")).to_contain_text("step8")
    page.get_by_role("treeitem", name="step0").click()
    expect(page.locator(".panel h2")).to_contain_text("step0")
