"""The Agents view."""

from playwright.sync_api import expect

from .parts import IN_CHROMIUM, agent, now_and_after_reload, visit

pytestmark = IN_CHROMIUM


def test_a_run_appears_and_opens_to_its_whole_prompt_and_answer(page, fleet):
    fleet.add("shouter", "print(last.upper())")
    visit(page, fleet.project, "Agents")
    expect(agent(page, "shouter")).to_contain_text("No runs to show.")
    prompt = "say it again " * 100 + "and stop"
    fleet.hub.ask("shouter", prompt)
    (run,) = fleet.project.json("runs", "list")["runs"]
    for _ in now_and_after_reload(page):
        shown = agent(page, "shouter").locator(".run")
        expect(shown.locator(".pill")).to_have_text("done")
        shown.locator("summary").click()
        expect(shown.get_by_role("definition")).to_have_text([prompt, prompt.upper(), run["id"]])


def test_a_fan_out_shows_its_merged_outcome_and_each_answer(page, fleet):
    fleet.add_all(ann="print('yes')", bob="print('yes')", cat="sys.exit(1)")
    visit(page, fleet.project, "Agents")
    voted = fleet.project.json("fanout", "Ship?", "--to", "*", "--merge", "vote")
    assert (voted["merged"], voted["tally"]) == ("yes", {"yes": 2})
    fanout = page.locator(".fanout")
    for _ in now_and_after_reload(page):
        expect(fanout.get_by_role("definition")).to_have_text(["Ship?", "yes", voted["winner"], "yes: 2 votes"])
    fanout.get_by_text("3 agents asked, 1 failed").click()
    expect(fanout.locator("details").get_by_role("definition")).to_contain_text(["yes", "yes", "runner failed"])


def test_an_open_run_shows_its_output_as_it_is_made(page, fleet):
    steps = """
for step in ("one", "<b>two</b>"):
    print(step, flush=True)
    while not os.path.exists(str(len(step))):
        time.sleep(0.02)
"""
    workspace = fleet.add("writer", steps).path / "workspace"
    fleet.hub.delegate("writer", "go")
    visit(page, fleet.project, "Agents")
    shown = agent(page, "writer").locator(".run")
    shown.locator("summary").click()
    expect(shown.get_by_role("term")).to_contain_text(["Output so far"])
    (workspace / "3").touch()
    expect(shown).to_contain_text("one <b>two</b>")
    expect(shown.locator(".pill")).to_have_text("running")
    (workspace / "10").touch()
    expect(shown.get_by_role("term")).to_have_text(["Prompt", "Answer", "Id"])
