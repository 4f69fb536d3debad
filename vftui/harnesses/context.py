"""The context through which a harness calls the model."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vftui.config.client import ClientConfig, SamplingConfig
from vftui.core.calls import Request, Response
from vftui.core.messages import Messages, Tool, as_messages
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.harnesses.home import agent_home
from vftui.interception.graph import detached
from vftui.interception.session import RolloutSession
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasks.tools.rollout_tools import RolloutTools

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

    from vftui.config.endpoint import Endpoint
    from vftui.dialects.base import Incoming
    from vftui.interception.server import Address

# The proxy retries, and may hold a call through a pause or an outage.
_SDK_TIMEOUT_SECONDS = 24 * 3600.0


class ModelContext:
    """A harness's access to the model. Every call is recorded, limited and priced as part of the rollout."""

    def __init__(
        self,
        model: str,
        sampling: SamplingConfig,
        session: RolloutSession,
        address: "Address | None",
        cleanup: AsyncExitStack,
        rollout_tools: RolloutTools,
        client: ClientConfig | None = None,
    ) -> None:
        self.model = model
        self.client = client
        """The endpoint's settings, to read. A call that went there directly would be in no trace and no total."""
        self.sampling = sampling
        self.data: TaskData
        """What `launch` was last given as `data`, for when a subclass does not pass that on."""
        self.rollout_tools = rollout_tools
        """The rollout's tools, for the built-in chat loop."""
        self.has_user = session.has_user
        """Whether a simulated user or an env answers each turn."""
        self.continue_chat: Callable[[Messages], Awaitable[ProgramResult | None]] | None = None
        """Set by a built-in harness as it is launched. It gives that user's next messages to the same conversation."""
        self._session = session
        self._address = address
        self._cleanup = cleanup
        self._home: str | None = None

    async def chat(
        self,
        messages: str | Iterable[Any],
        tools: list[Tool] | None = None,
        *,
        label: str | None = None,
        **settings: Any,
    ) -> Response:
        """Call the model, with no socket in between. Let what it raises pass: the engine knows what it means.

        `label`, "compaction" or "subagent", marks a call whose reply is not the answer.
        """
        request = Request.model_construct(
            messages=as_messages(messages), tools=tools or None, settings=settings
        )
        if not request.messages:
            raise ValueError("there are no messages to send to the model")
        if not all(isinstance(tool, Tool) for tool in tools or ()):
            raise TypeError("ctx.chat takes each tool as a vf.Tool(name=, description=, parameters=)")
        response = await self._session.chat(request, label)
        # The trace holds the original, and a harness may edit what it is given.
        return response.model_copy(update={"message": detached(response.message)})

    @cached_property
    def openai(self) -> "AsyncOpenAI":
        """An OpenAI SDK client that calls the proxy with this rollout's key."""
        import openai

        url, token = self.host_address()
        http = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)  # Plain HTTP on loopback.
        client = openai.AsyncOpenAI(
            base_url=url, api_key=token, timeout=_SDK_TIMEOUT_SECONDS, http_client=http
        )
        self._cleanup.push_async_callback(client.close)
        return client

    @cached_property
    def anthropic(self) -> "AsyncAnthropic":
        """An Anthropic SDK client that calls the proxy with this rollout's key."""
        import anthropic

        url, token = self.host_address()
        http = anthropic.DefaultAsyncHttpxClient(trust_env=False, verify=False)
        root = url.removesuffix("/v1")
        client = anthropic.AsyncAnthropic(
            base_url=root, api_key=token, timeout=_SDK_TIMEOUT_SECONDS, http_client=http
        )
        self._cleanup.push_async_callback(client.close)
        return client

    @property
    def dialect(self) -> str:
        """The name of the dialect that the endpoint speaks. Requests in any other dialect are translated."""
        return self._session.dialect

    @property
    def has_user_message(self) -> bool:
        """Whether a message of the user's, from `vftui ctl say`, waits for the next call."""
        return self._session.steering.has_message

    async def home(self, trace: Trace[Any, Any], runtime: Runtime) -> str:
        """A folder of the runtime for the agent's own files, outside the task's. It lasts through all its turns."""
        if self._home is None:
            self._home = await self._cleanup.enter_async_context(agent_home(runtime, trace.id))
        return self._home

    def host_address(self) -> tuple[str, str]:
        """The proxy's base URL and this rollout's key, for a program outside the runtime."""
        if self._address is None:
            raise RuntimeError(
                "a harness with IN_PROCESS = True has no socket. Use ctx.chat, or unset the flag"
            )
        return self._address.url, self._address.token

    def _vftui_adapt_requests(self, adapt: "Callable[[Incoming, Endpoint], None]") -> None:
        self._session.adapt = adapt
