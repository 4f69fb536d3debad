"""Decides when a runtime has the network: never, during the set-up only, or always."""

import ipaddress
import re
from collections.abc import Sequence
from enum import Enum, auto

from vftui.config.plugins import IsolationConfig, RuntimeConfig
from vftui.runtimes.placement import Placement

NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure (?:in name resolution|resolving)|Could not resolve host"
    r"|Name or service not known|EAI_AGAIN|dns error"
)
"""What programs say when there is none."""


class Network(Enum):
    NEVER = auto()
    SETUP = auto()
    ALWAYS = auto()


def network_of(config: IsolationConfig, placement: Placement, default: bool) -> Network:
    """`default` is whether this kind of runtime has the network when neither the config nor the task says."""
    asked = placement.needs.network if config.network is None else config.network
    if asked is False:
        return Network.NEVER
    if is_restricted(config, placement):
        return Network.SETUP
    if asked or default:
        return Network.ALWAYS
    return Network.SETUP if placement.setup_expects_network else Network.NEVER


def is_restricted(config: RuntimeConfig, placement: Placement) -> bool:
    return placement.restricts_network or config_restricts(config)


def config_restricts(config: RuntimeConfig) -> bool:
    return blocks_all(getattr(config, "allow", None), getattr(config, "block", None))


def blocks_all(allow: Sequence[str] | None, block: Sequence[str] | None) -> bool:
    return (allow is not None and not allow) or "*" in (block or ())


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return address.is_loopback or address.is_unspecified
