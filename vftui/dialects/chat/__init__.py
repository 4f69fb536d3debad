"""OpenAI Chat Completions."""

from vftui.dialects.base import Assembler, Dialect, Failure
from vftui.dialects.chat import incoming, outgoing, replies
from vftui.dialects.failures import openai_error
from vftui.dialects.sse import data_event


class ChatDialect(Dialect):
    name = "chat"
    path = "/chat/completions"
    content_keys = ("messages", "tools")

    adapt = staticmethod(outgoing.adapt)
    read_request = incoming.read_request
    relay_request = staticmethod(outgoing.relay_request)
    insert_messages = staticmethod(outgoing.insert_messages)
    write_request = staticmethod(outgoing.write_request)
    read_response = staticmethod(replies.read_response)
    relay_response = staticmethod(replies.relay_response)
    write_response = staticmethod(replies.write_response)
    write_stream = staticmethod(replies.write_stream)
    write_error = staticmethod(openai_error)

    def assembler(self) -> Assembler:
        return replies.ChatAssembler()

    def write_stream_error(self, failure: Failure) -> bytes:
        return data_event(openai_error(failure))
