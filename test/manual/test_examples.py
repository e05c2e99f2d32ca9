"""The SQL pages' examples, as the manual gives them."""

import re
import sys

import pytest
from harness import Queue
from harness.manual import DOCS, code_blocks

PAGES = [*DOCS.parent.glob("*.md"), *DOCS.glob("*.md")]


def follow(db, page, heading):
    """Runs a section's examples. A block of text is how the output before it must end."""
    output = ""
    for language, text in code_blocks(page, heading):
        if language == "text":
            assert output.endswith(text)
        elif language == "sql":
            output = db.psql(text)
        else:
            output = db.run(
                *{"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language], text
            )


@pytest.mark.parametrize(
    "page, heading",
    [
        ("../README.md", "A queue"),
        ("jobs.md", "A query as the source"),
        ("jobs.md", "Loading in ranges"),
        ("tables.md", "An example"),
        ("tables.md", "Keys"),
        ("tables.md", "Large tables"),
        ("consumers.md", "In Python, with a heartbeat"),
        ("consumers.md", "One commit for each batch"),
        ("operations.md", "Privileges"),
    ],
)
def test_example_prints_what_the_manual_shows(db, page, heading):
    assert "text" in dict(code_blocks(page, heading))
    follow(db, page, heading)


@pytest.mark.parametrize("policy", [{"ordered": True}, {"group_max_in_flight": 4}])
def test_the_chained_consumer_also_drains_groups(db, policy):
    queue = Queue(db.connect(), "resize").create()
    queue.call("set_policy", **policy)
    queue.fill(250, "'0' AS payload, g % 3 AS group_key")
    consumer = dict(code_blocks("consumers.md", "One commit for each batch"))["python"]
    db.run(sys.executable, "-c", consumer)
    assert queue.view("done") == 250


def test_the_examples_on_items_follow_on_from_each_other(db):
    for heading in ("Finding items", "Rescheduling", "Snoozing", "Debouncing", "History"):
        assert "text" in dict(code_blocks("items.md", heading))
        follow(db, "items.md", heading)


def test_the_examples_on_groups_follow_on_from_each_other(db):
    for heading in ("Order", "What holds a group up", "Fairness", "Limits", "Rates"):
        assert "text" in dict(code_blocks("groups.md", heading))
        follow(db, "groups.md", heading)


def test_the_reference_names_every_public_function_and_column(sql):
    manual = (DOCS / "sql.md").read_text() + (DOCS / "operations.md").read_text()
    internal = "guard|follow|totals|waiting_for|job_status|job_stale_signals|untyped_key_.*"
    internal += "|worker_reports|queue_.*"
    names = sql.column(f"""
        SELECT proname FROM pg_proc
        WHERE pronamespace = 'lease_claim'::regnamespace AND proname !~ '^({internal})$'
        UNION SELECT attname FROM pg_attribute
        WHERE attrelid
            = ANY ('{{queues, leases, dead_letters, jobs, workers, groups}}'::regclass[])""")
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", manual)] == []


def test_every_function_and_view_has_a_comment(sql):
    assert not sql.column("""
        SELECT proname FROM pg_proc
        WHERE pronamespace = 'lease_claim'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
        UNION SELECT relname FROM pg_class
        WHERE relnamespace = 'lease_claim'::regnamespace AND relkind = 'v'
            AND obj_description(oid, 'pg_class') IS NULL""")


def test_every_column_of_a_table_has_a_heading():
    for page in PAGES:
        for header in re.findall(r"^(\|.*)\n\|[-:| ]+$", page.read_text(), re.M):
            assert "| |" not in header, f"{page.name} has the header {header}"


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"
