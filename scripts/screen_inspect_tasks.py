"""Finds the tasks that Inspect itself cannot load without a network. count_inspect_evals.py runs it.

It runs in Inspect's Python, which it imports once, and tries each task in a fork. Its input is JSON: each task's
name, with the folder of its extra packages or null. It prints a line of JSON for each.
"""

import json
import os
import signal
import sys
import time

_LOAD_SECONDS = 120
_DOWNLOADERS = ("git", "curl", "wget")


def try_loading(name, packages, finish):
    sought = []

    def watch(event, arguments):
        if event == "socket.getaddrinfo" and arguments[0] not in (None, "localhost", "127.0.0.1"):
            sought.append(str(arguments[0]))
        elif event == "subprocess.Popen" and os.fspath(arguments[0]).rpartition("/")[2] in _DOWNLOADERS:
            sought.extend(
                word.split("/")[2] for word in map(str, arguments[1]) if word.startswith("https://")
            )

    def sleep(seconds, wait=time.sleep):
        if sought:  # A download would be tried again for minutes.
            finish(sought[-1])
        wait(seconds)

    sys.path[:0] = [packages] if packages else []
    sys.addaudithook(watch)
    time.sleep = sleep
    signal.alarm(_LOAD_SECONDS)
    try:
        load_tasks([name])
    except BaseException as error:
        finish(sought[-1] if sought else None, repr(error)[:300])
    finish(None)


def main():
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Tasks print.
    for name, packages in json.load(sys.stdin).items():

        def finish(host, error=None, name=name):
            print(json.dumps({"name": name, "host": host, "error": error}), file=results, flush=True)
            os._exit(0)

        if not (child := os.fork()):
            try_loading(name, packages, finish)
        os.waitpid(child, 0)


if __name__ == "__main__":
    import datasets  # noqa: F401 - most tasks import it
    import inspect_evals._registry  # noqa: F401
    from inspect_ai._eval.loader import load_tasks

    main()
