"""`vftui tasksets`"""

from vftui.cli.options import AsJson


def tasksets(as_json: AsJson = False) -> None:
    """List the benchmarks and other tasksets that run by name."""
    from dataclasses import asdict

    from vftui.cli.printing import print_json, print_table, say
    from vftui.plugins.listing import list_tasksets

    listed = list_tasksets()
    if as_json:
        print_json([asdict(taskset) for taskset in listed])
        return
    rows = [["name", "kind", "tasks", "by", "about"]]
    rows += [[t.name, t.kind, f"{t.tasks:,}" if t.tasks else "", t.by or "", t.about] for t in listed]
    print_table(rows, numeric={2})
    say("Run one with: vftui run NAME -m MODEL")
    for extra in sorted({taskset.missing_extra for taskset in listed if taskset.missing_extra}):
        names = ", ".join(taskset.name for taskset in listed if taskset.missing_extra == extra)
        say(f"The extra '{extra}' is not installed. It is needed for: {names}.")
