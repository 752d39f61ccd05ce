"""The page that a link shows, in real Chromium."""

import pytest

from tests.hosting.test_networks import Nginx
from tests.support import needs
from tests.support.browser import chromium
from tests.support.team import TeamRelay

pytestmark = [pytest.mark.browser, needs.need(needs.CHROMIUM, "needs Chromium"), needs.nginx]


def test_the_page_says_how_to_join_and_the_code_stays_in_the_browser(world):
    relay = TeamRelay(world, world.root / "relay.db")
    invitation = relay.host(world.project("backend"))
    nginx = Nginx(world, relay.port, "rewrite ^/team-a(/.*)$ $1 break;")
    link = f"{nginx.address}/team-a/#{invitation['code']}"
    requests = []
    complaints = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 320, "height": 640})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(link, wait_until="networkidle")
        assert page.inner_text("#command") == f'agent-bridge connect "{link}"'
        assert page.is_hidden("#no-code")
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert (requests, complaints) == ([f"{nginx.address}/team-a/"], [])
        assert page.evaluate("fetch('v1/health').then(() => 'sent', () => 'blocked')") == "blocked"

        page.goto(link.replace(invitation["code"], '";$(id)<b>'))
        page.wait_for_selector("#no-code")
        assert page.inner_text("#command") == 'agent-bridge connect "LINK"'
    assert invitation["code"] not in relay.log.read_text() + nginx.log.read_text()
    assert world.project("mobile").json("connect", link)["role"] == "guest"
