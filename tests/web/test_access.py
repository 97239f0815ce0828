import pytest

from cachewatch.web import api, pages
from tests.support.audits import audit

GUARDED = [path.replace("{id}", "c1") for path in (*pages.ROUTES, *api.ROUTES)]
OFF_LOOPBACK = "0.0.0.0:8789"


async def statuses(client, paths=GUARDED, **options):
    return {(await client.get(path, **options)).status for path in paths}


@pytest.mark.parametrize("host", ["localhost:8789", "LOCALHOST", "127.0.0.1:1", "[::1]:8789", "[::1]", "box.test:80"])
async def test_addresses_localhost_and_configured_names_are_served(serve, host):
    client, _ = await serve(admin_hosts=["Box.test"])
    assert await statuses(client, ["/"], headers={"Host": host}) == {200}


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test:8789", "127.0.0.1.other.test"])
async def test_another_host_is_refused_everywhere_but_on_routes_of_others(serve, host):
    client, _ = await serve([audit(id="c1")])
    assert await statuses(client, headers={"Host": host}) == {403}
    assert await statuses(client, ["/healthz"], headers={"Host": host}) == {200}


@pytest.mark.parametrize("address", ["127.0.0.1:0", "[::1]:8789", "localhost:8789"])
async def test_loopback_needs_no_token(serve, address):
    client, site = await serve([audit(id="c1")], admin_listen=address)
    assert site.generated_token is None
    assert await statuses(client) == {200}


async def test_off_loopback_a_token_is_generated_and_needed(serve):
    client, site = await serve([audit(id="c1")], admin_listen=OFF_LOOPBACK)
    assert await statuses(client) == {401}
    assert await statuses(client, headers={"Authorization": "Bearer wröng"}, params={"token": "wrong"}) == {401}
    assert await statuses(client, headers={"Cookie": f"cachewatch-{client.port}=wröng"}) == {401}
    assert await statuses(client, headers={"Authorization": f"Bearer {site.generated_token}"}) == {200}
    assert await statuses(client, ["/healthz", "/static/style.css"]) == {200}


@pytest.mark.parametrize("address", ["127.0.0.1:8789", OFF_LOOPBACK])
async def test_a_configured_token_moves_from_the_url_into_a_cookie(serve, address):
    client, site = await serve([audit(id="c1")], admin_listen=address, admin_token="pässword; x")
    assert (site.generated_token, await statuses(client)) == (None, {401})
    reply = await client.get("/tools", params={"token": "pässword; x", "app": "a"})
    assert (reply.status, reply.url.path_qs) == (200, "/tools?app=a")
    assert "HttpOnly" in reply.history[0].headers["Set-Cookie"]
    assert await statuses(client) == {200}
