"""Talks to a child process. `process` is the parent's side, and `channel` is the child's.

Each line of the child's stdin and stdout is one message, a JSON object. Either side may make requests, any number
at once: a request has an "id", its reply has that number as "reply_to", and {"cancel": id} withdraws it.
"""
