"""Finds the HTTP proxy through which the environment says to reach an endpoint."""

import ipaddress
import urllib.request
from urllib.parse import urlsplit

from vftui.core.errors import InputError


def proxy_for(url: str) -> str | None:
    """The proxy's URL, or None to connect directly. Raises InputError for a proxy that cannot be used."""
    target = urlsplit(url)
    host = target.hostname or ""
    if _is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    kind = target.scheme if target.scheme in proxies else "all"
    if not (written := proxies.get(kind, "").strip()):
        return None
    proxy = written if "://" in written else f"http://{written}"
    if _is_http_url(proxy):
        return proxy
    # The value is left out, because it may hold a password.
    problem = (
        "names a SOCKS proxy, which model calls cannot use"
        if proxy.lower().startswith("socks")
        else "is not the address of an HTTP proxy"
    )
    raise InputError(
        f"{kind.upper()}_PROXY (or {kind}_proxy) {problem}. Set {target.scheme}_proxy to an HTTP proxy, as "
        f"http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, or add {host} to no_proxy to connect directly."
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
