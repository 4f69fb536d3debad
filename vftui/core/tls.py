"""Which certificates vftui trusts, and what it says when a server's is not among them."""

import os
import platform
import ssl
from functools import cache
from typing import Literal

from vftui.core.errors import describe


@cache
def trusted_certificates() -> ssl.SSLContext:
    """The context for HTTPS: it trusts the system's store, or what SSL_CERT_FILE and SSL_CERT_DIR name."""
    # truststore ignores those variables on macOS. On Linux it reads the same files as OpenSSL does, but again
    # for every connection, which holds the event loop for 3 seconds when 128 open together.
    if platform.system() == "Linux" or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    return context


def tls_for(*urls: str | None) -> ssl.SSLContext | Literal[True]:
    """aiohttp's `ssl` or httpx's `verify` for reaching these URLs. Plain HTTP leaves it at their default."""
    secure = any(url and url.lower().startswith("https:") for url in urls)
    return trusted_certificates() if secure else True


def certificate_problem(error: BaseException) -> str | None:
    """Why a certificate was refused, with the fix; None if the error has another cause."""
    cause: BaseException | None = error
    while cause is not None:
        # aiohttp's wrapper is of the same class, but lacks the reason.
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return (
                f"the server's certificate is not trusted: {cause.verify_message.rstrip('.')}. "
                "If a private authority signed it, add that authority's certificate to the system's store, "
                "or name its PEM file in SSL_CERT_FILE"
            )
        cause = cause.__cause__ or cause.__context__
    return None


def describe_connection_error(error: BaseException) -> str:
    """As `describe`, but a refused certificate is explained."""
    return certificate_problem(error) or describe(error)
