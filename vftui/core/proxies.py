"""Chooses the user's own HTTP proxy for an address, from `https_proxy` and the like."""

import ipaddress
from urllib.parse import urlsplit

from vftui.core.errors import InputError


def is_local_host(host: str) -> bool:
    """Whether a connection to this host goes to the loopback, as one to `0.0.0.0` or `::` does too."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> str | None:
    """Return the URL of the proxy for a request, or None to connect directly. Raises InputError for an unusable one."""
    from urllib.request import getproxies, proxy_bypass  # Slow to import.

    target = urlsplit(url)
    host = target.hostname or ""
    if is_local_host(host) or proxy_bypass(host):
        return None
    proxies = getproxies()
    kind = target.scheme if target.scheme in proxies else "all"
    if not (written := proxies.get(kind, "").strip()):
        return None
    proxy = written if "://" in written else f"http://{written}"
    if _is_http_url(proxy):
        return proxy
    # The value is left out, because it may hold a password.
    problem = (
        "names a SOCKS proxy, which vftui cannot use"
        if proxy.lower().startswith("socks")
        else "is not the address of an HTTP proxy"
    )
    raise InputError(
        f"{kind.upper()}_PROXY (or {kind}_proxy) {problem}. Set {target.scheme}_proxy to an HTTP proxy, as "
        f"http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, or add {host} to no_proxy to connect directly."
    )


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
