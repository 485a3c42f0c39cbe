import pytest
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from spanlab.model import ConfigError
from spanlab.web import Access, Guard

TOKEN = "open-sesame"


async def echo(scope, receive, send):
    await JSONResponse([name.decode() for name, _ in scope["headers"]])(scope, receive, send)


def client(**access):
    return TestClient(Guard(echo, Access(**access)), base_url="http://127.0.0.1:4318")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "LOCALHOST:9"}, 200),
        ({"host": "[::1]:4318"}, 200),
        ({"host": "traces.example"}, 200),
        ({"host": "other.example:4318"}, 403),
        ({"host": "127.0.0.1.other.example"}, 403),
        ({"host": "other.example@localhost"}, 403),
        ({"host": "192.0.2.7"}, 403),
        ({"host": ""}, 403),
        ({"origin": "http://127.0.0.1:4318"}, 200),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "null", "sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
    ],
)
def test_foreign_hosts_and_origins_are_refused(headers, status):
    assert client(allowed_hosts=("traces.example",)).get("/", headers=headers).status_code == status


def test_another_address_needs_a_token_and_answers_to_addresses():
    with pytest.raises(ConfigError, match="SPANLAB_TOKEN"):
        Access("192.0.2.7")
    access = Access("192.0.2.7", TOKEN)
    assert [access.knows_host(host) for host in ("198.51.100.1:80", "other.example")] == [True, False]
    assert TOKEN not in repr(access)


def test_each_way_to_give_the_token():
    guarded = client(token=TOKEN)
    for wrong in (
        {},
        {"authorization": "Bearer no"},
        {"authorization": "Basic ?"},
        {"cookie": f"spanlab-4318={TOKEN}"},
    ):
        assert guarded.get("/", headers=wrong).status_code == 401
    assert guarded.get("/?token=no").status_code == 401
    assert guarded.get("/", headers={"authorization": f"bearer {TOKEN}"}).status_code == 200
    assert guarded.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert "x-spanlab-token" not in guarded.get("/", headers={"x-spanlab-token": TOKEN}).json()


def test_a_link_with_the_token_signs_a_browser_in():
    browser = client(token=TOKEN)
    assert str(browser.get(f"/traces?page=2&token={TOKEN}").url) == "http://127.0.0.1:4318/traces?page=2"
    assert browser.get("/other").status_code == 200
    assert TOKEN not in browser.cookies.values()
