"""The forward proxy for an upstream, from the usual variables.

aiohttp's `trust_env` would do this too, but it also applies logins from ~/.netrc to requests.
"""

from urllib.request import getproxies, proxy_bypass

from yarl import URL

from cachewatch.errors import UserError


def proxy_for(upstream: URL) -> URL | None:
    proxies = getproxies()
    scheme = upstream.scheme if upstream.scheme in proxies else "all"
    if scheme not in proxies or proxy_bypass(f"{upstream.raw_host}:{upstream.port}"):
        return None
    # The value may hold a password, so the message names only the variable.
    unusable = UserError(f"{scheme.upper()}_PROXY must be an http:// or https:// URL; SOCKS is not supported")
    try:
        proxy = URL(proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}")
    except ValueError:
        raise unusable from None
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise unusable
    return proxy
