"""Which endpoints a request may use, and the clients for the models that requests name."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from vftui.clients.pool import ClientPool, check_endpoint
from vftui.clients.prices import Prices
from vftui.config.client import SamplingConfig
from vftui.config.endpoint import Endpoint, resolve_endpoint
from vftui.config.roles import config_of_role
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.engine.plan.plan import AgentPlan, EvalPlan
from vftui.training.serve.protocol import RequestedClient, RolloutRequest

log = logging.getLogger(__name__)

# verifiers' client names this variable when its user has named none.
_UNNAMED_KEY = "PRIME_API_KEY"
_MOST_IDLE_CLIENTS = 8


@dataclass(frozen=True, slots=True)
class Policy:
    endpoint: Endpoint
    sampling: SamplingConfig


@dataclass(eq=False)
class _Use:
    endpoint: Endpoint
    requests: int = 0


class Policies:
    """Lets a request choose among the config's clients. No URL, variable or tokenizer is ever taken from it."""

    def __init__(self, config: RunConfig) -> None:
        further = config.serve.clients if config.serve else []
        if any(client.base_url is None for client in further):
            raise InputError("each of serve.clients needs a base_url.")
        self._config = config
        self._allowed = [
            resolve_endpoint(config.model, client, config.sampling) for client in (config.client, *further)
        ]
        self._uses: list[_Use] = []
        """Of endpoints that the config does not name. The one used last comes last."""

    def check(self) -> None:
        for endpoint in self._allowed[1:]:
            check_endpoint(endpoint, self._config.max_cost_usd)

    def allow(self, asked: RolloutRequest) -> Policy:
        endpoint = _as_type(self._choose(asked.client), asked.client)
        if asked.client.headers.items() - set(endpoint.headers):
            log.warning("a request's own headers are not sent. Put them in the config's client.")
        return Policy(self._with_model(endpoint, asked.model), asked.sampling)

    @asynccontextmanager
    async def applied(self, plan: EvalPlan, policy: Policy, clients: ClientPool) -> AsyncIterator[EvalPlan]:
        """The plan with a request's endpoint and sampling. Judges stay the config's."""
        agents = {name: self._served(plan, agent, policy) for name, agent in plan.agents.items()}
        async with AsyncExitStack() as stack:
            for agent in agents.values():
                await stack.enter_async_context(self._using(plan, agent.endpoint, clients))
            yield replace(plan, agents=agents)

    def _served(self, plan: EvalPlan, agent: AgentPlan, policy: Policy) -> AgentPlan:
        """One agent's plan under a request's policy.

        A role keeps the model and the client that it names, and its own sampling goes over the request's.
        """
        sampling, endpoint = policy.sampling, policy.endpoint
        if role := plan.config.env and plan.config.env.roles[agent.name]:
            sampling = config_of_role(plan.config.model_copy(update={"sampling": sampling}), role).sampling
            if role.model:
                endpoint = agent.endpoint
            elif role.client:
                endpoint = self._with_model(agent.endpoint, endpoint.model)
        config = agent.config.model_copy(update={"sampling": sampling})
        return replace(agent, config=config, served_by=endpoint)

    def _with_model(self, endpoint: Endpoint, model: str) -> Endpoint:
        if model == endpoint.model:
            return endpoint
        if endpoint.base_url is None:
            raise InputError(f"this server runs only the local model '{endpoint.model}'.")
        tokenizer = (endpoint.renderer_model_name or endpoint.model) if endpoint.type == "train" else None
        endpoint = replace(endpoint, model=model, renderer_model_name=tokenizer, price=None)
        if self._config.max_cost_usd is not None and not Prices(endpoint).known:
            raise InputError(
                f"this server has a max_cost_usd, but knows no price for '{model}'. "
                "Start it with that model and its client.price, or with no budget."
            )
        return endpoint

    @asynccontextmanager
    async def _using(self, plan: EvalPlan, endpoint: Endpoint, clients: ClientPool) -> AsyncIterator[None]:
        use = next((each for each in self._uses if each.endpoint == endpoint), None) or _Use(endpoint)
        if endpoint not in plan.endpoints():
            self._uses = [*(each for each in self._uses if each is not use), use]
        use.requests += 1
        try:
            await clients.client(endpoint)
            yield
        finally:
            use.requests -= 1
            # A trainer may give its model a new name at every step, so clients cannot be kept for ever.
            if len(idle := [each for each in self._uses if not each.requests]) > _MOST_IDLE_CLIENTS:
                self._uses.remove(idle[0])
                await clients.drop(idle[0].endpoint)

    def _choose(self, asked: RequestedClient) -> Endpoint:
        url = self._allowed[0].base_url if asked.base_url is None else asked.base_url.rstrip("/")
        there = [endpoint for endpoint in self._allowed if endpoint.base_url == url]
        if not there:
            raise InputError(
                "the config does not allow this base_url. Name it in [client] or [[serve.clients]]."
            )
        paired = [endpoint for endpoint in there if _has_variables(endpoint, asked)]
        if not paired:
            raise InputError(
                "the config does not pair this api_key_var, or these headers_from_env, with this base_url. "
                "Name them together in [client] or [[serve.clients]]."
            )
        return next((endpoint for endpoint in paired if endpoint.type == asked.type), paired[0])


def _has_variables(endpoint: Endpoint, asked: RequestedClient) -> bool:
    has_key = asked.api_key_var in (None, endpoint.api_key_var or _UNNAMED_KEY)
    return has_key and asked.headers_from_env.items() <= set(endpoint.headers_from_env)


def _as_type(endpoint: Endpoint, asked: RequestedClient) -> Endpoint:
    if asked.type == "eval":  # A trainer also runs evals, on the same endpoint.
        return replace(endpoint, type="eval", server="vllm", renderer=None, renderer_model_name=None)
    if endpoint.type != "train":
        raise InputError(
            'a request for tokens needs type = "train" in the config\'s client for this base_url.'
        )
    if asked.renderer_model_name not in (None, endpoint.renderer_model_name, endpoint.model):
        raise InputError(
            "the request names another tokenizer than the config's. Set client.renderer_model_name."
        )
    if not asked.renderer or asked.renderer.get("name", "auto") == "auto":
        return endpoint
    if endpoint.renderer and endpoint.renderer.get("name") not in (None, "auto", asked.renderer["name"]):
        raise InputError("the request names another renderer than the config's client.renderer.")
    if endpoint.renderer:
        return endpoint
    if asked.renderer["name"] == "custom" or "import_path" in asked.renderer:
        raise InputError("a custom renderer imports code, so only the config may name one: client.renderer.")
    return replace(endpoint, renderer=asked.renderer)
