from benchmarks.sweep import work
from spanlab.cli.app import SECTIONS
from spanlab.server.dashboard import routes


def first_words(*tables):
    return {row.lstrip("*").split()[0].partition("?")[0] for table in tables for rows in table.values() for row in rows}


def test_the_sweep_times_every_route():
    assert {route.path for route in routes(None)} - first_words(work.ROUTES, work.POSTS) == {"/static/{name}"}


def test_the_sweep_times_every_command_that_uses_a_store():
    timed_otherwise, own_store_or_none = {"import", "judge", "serve", "gateway", "ab"}, {"demo", "prices", "init"}
    commands = {name for section in SECTIONS.values() for name, _, _ in section}
    assert commands - first_words(work.COMMANDS, work.ADDING, work.DELETING) == timed_otherwise | own_store_or_none
