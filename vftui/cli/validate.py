"""`vftui validate`"""

import typer

from vftui.cli.options import AsJson, Concurrent, Shuffle, Target, Tasks, as_overrides


def validate(
    arguments: Target = None,
    tasks: Tasks = None,
    shuffle: Shuffle = False,
    concurrent: Concurrent = None,
    as_json: AsJson = False,
) -> None:
    """Check each task against its own reference, with no model. Exits with 1 if any fails.

    Any config key can be set as a flag: --KEY VALUE.
    """
    from collections import Counter
    from dataclasses import asdict

    from vftui.cli.modelless import with_tasks
    from vftui.cli.printing import print_json, say
    from vftui.core.text import one_line
    from vftui.engine.validation import Finding, validate_tasks

    findings: list[Finding] = []

    def report(finding: Finding) -> None:
        findings.append(finding)
        if finding.result in ("invalid", "error"):
            why = (
                f"{finding.stage} failed: {finding.message}"
                if finding.stage
                else "its reference does not pass"
            )
            say(one_line(f"task {finding.idx}{f' ({finding.name})' if finding.name else ''}: {why}", 400))

    named = as_overrides(num_tasks=tasks, max_concurrent=concurrent, shuffle="true" if shuffle else None)
    with_tasks([*(arguments or []), *named], lambda plan: validate_tasks(plan, report))
    counts = Counter(finding.result for finding in findings)
    totals = {result: counts[result] for result in ("valid", "invalid", "error", "unchecked")}
    if as_json:
        print_json(
            {**totals, "tasks": [asdict(f) for f in sorted(findings, key=lambda finding: finding.idx)]}
        )
    else:
        print(
            ", ".join(f"{count:,} {result}" for result, count in totals.items() if count or result == "valid")
        )
    if counts["unchecked"]:
        say("Unchecked tasks were set up, but have no reference to try. Define Task.validate to check them.")
    raise typer.Exit(1 if counts["invalid"] or counts["error"] else 0)
