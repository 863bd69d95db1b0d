from playwright.sync_api import expect

from aer.runtime.sending import spool_events
from aer.schemas import events as e
from aer.schemas import parts as p
from aer.schemas.fields import now
from tests.runs import make_run, step

HTML = '<img src="x"><b>bold</b>'


def decision(number, action, **why):
    branching = p.Branching(action=action, **why)
    return e.Artifact(artifact_id="d", branch=f"branch_{number:03d}", name=f"{HTML} {number}", branching=branching)


def test_a_large_tree_is_folded_follows_the_run_and_works_by_keyboard(opened, page):
    choice = p.Choice(policy=HTML, option=HTML, probability=0.75, probabilities={HTML: 0.75, "other": 0.25})
    body = [e.Artifact(artifact_id="c", choice=choice), decision(1, "fork"), step(1, branch="branch_001")]
    body += [e.Artifact(artifact_id="a", content=HTML, media_type="text/html", branch="branch_001")]
    for number in range(2, 101):
        body += [decision(number, "fork", parent_branch="branch_001"), decision(number, "reject", reason=HTML)]
    body.append(step(2, branch="branch_002"))
    *events, last = make_run(*body, decision(1, "keep", score=0.5), run_id="tree", start=now(), closed=None)
    spool_events(opened.settings, events)
    opened.catch_up()
    page.goto("/runs/tree")
    rows = page.locator("[data-branch]")
    expect(rows).to_have_count(1)
    expect(page.get_by_text("probability 75%")).to_be_visible()
    rows.locator("summary").first.press("ArrowRight")
    expect(rows.locator("pre")).to_have_text(HTML)
    spool_events(opened.settings, [last])
    opened.catch_up()
    expect(rows.locator("summary .badge")).to_have_text("kept")
    expect(rows.locator("pre")).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.locator(":focus")).to_have_text("Show 99 more: 99 rejected")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(100)
    expect(page.locator(":focus")).to_contain_text(f"{HTML} 2")
    assert page.locator("main img").count() == 0
    told = page.locator("section.card", has_text="What it did, and why").locator("[data-step]")
    expect(told).to_have_count(1)
    page.get_by_role("link", name="Show every branch").click()
    expect(told).to_have_count(2)
    page.get_by_role("link", name="Show only the kept path").click()
    expect(told).to_have_count(1)
    page.goto("/runs/tree?step=step_002")
    expect(page.locator(".target")).to_have_attribute("data-step", "step_002")
