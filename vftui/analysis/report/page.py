"""Puts a report's sections together. Each bounds its own size, so that the page stays under 5 MB."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files

from vftui.analysis.labels.agreement import agreement_if_labelled
from vftui.analysis.labels.present_agreement import labels_caution
from vftui.analysis.ranking.table import Ranking, rank_summaries
from vftui.analysis.report import details, results
from vftui.analysis.report.groups import groups_section
from vftui.analysis.report.labels import labels_section
from vftui.analysis.report.markup import Html, Section, join, tag
from vftui.analysis.report.names import eval_names, with_short_names
from vftui.analysis.report.settings import settings_section
from vftui.analysis.report.transcripts import transcripts_section
from vftui.analysis.results import summarise
from vftui.analysis.summary import Summary
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.reader import RunReader

_MOST_RUNS_NAMED = 20


def report_page(reader: RunReader, where: Filter | None = None, by: str | None = None) -> str:
    """The whole report of a run. `by` is a field to group by, besides those that it picks itself."""
    summary = summarise(reader, where)
    ranking = with_short_names(rank_summaries([(reader.folder, summary)], where))
    evals, fields = summary.each_eval, Fields(reader, summary.run)
    names = eval_names(ranking, with_taskset=len(ranking.tasksets) > 1)
    labels = agreement_if_labelled(reader, where)
    sections = [
        labels_section(labels, names),
        groups_section(reader, summary, where, by, eval_names(ranking, with_taskset=False)),
        details.errors_section(evals, names),
        details.summaries_section(evals, names),
        settings_section([each.run for each in evals]),
        transcripts_section(reader, fields, filters.select(fields, where), names),
    ]
    return _page(ranking, evals, sections, _file("search.js"), labels_caution(labels))


def ranking_page(ranking: Ranking) -> str:
    """The ranking, plots and settings of any runs. It holds no task or reply, and no script."""
    evals = ranking.summaries
    return _page(with_short_names(ranking), evals, [settings_section([each.run for each in evals])], "")


def _page(
    ranking: Ranking,
    evals: Sequence[Summary],
    others: Sequence[Section | None],
    script: str,
    caution: str = "",
) -> str:
    runs = list({each.run.path: each.run for each in evals}.values())
    title = one_line((len(runs) == 1 and runs[0].name) or _subject(ranking), 200)
    first = results.ranking_section(ranking), results.roles_section(ranking), results.plots_section(ranking)
    sections = list(filter(None, [*first, *others]))
    style = _file("style.css")
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),  # Or a browser asks the server that the file is on for one.
        tag("style", Html(style)),
    )
    header = tag(
        "header",
        tag("p.about", "Evaluation report · ", " to ".join(_days([run.created for run in runs]))),
        tag("h1", title),
        results.answer(ranking, evals, caution),
        tag("nav", (tag("a", each.title, href=f"#{each.name}") for each in sections)),
    )
    main = tag("main", (tag("section", tag("h2", each.title), each.body, id=each.name) for each in sections))
    named = ", ".join(one_line(run.id, 100) for run in runs[:_MOST_RUNS_NAMED])
    more = f" and {len(runs) - _MOST_RUNS_NAMED:,} more" if runs[_MOST_RUNS_NAMED:] else ""
    tools = ", ".join(dict.fromkeys(source.name for run in runs if (source := run.imported_from)))
    imported = tools and f", with results imported from {one_line(tools)}"
    footer = tag("footer", f"Made by vftui from the run{'s' * (len(runs) > 1)} {named}{more}{imported}.")
    body = tag("body", header, main, footer, script and tag("script", Html(script)))
    return join(Html("<!doctype html>\n"), tag("html", head, body, lang="en"), "\n").source


def _subject(ranking: Ranking) -> str:
    """Return a title such as `3 models on gsm8k and mmlu`."""

    def named(names: list[str], noun: str) -> str:
        return count_of(len(names), noun) if names[2:] else " and ".join(names)

    models = list(dict.fromkeys(row.model for row in ranking.rows))
    return f"{named(models, 'model')} on {named(ranking.tasksets, 'taskset')}"


def _days(times: Sequence[float]) -> list[str]:
    days = (datetime.fromtimestamp(each, UTC).astimezone() for each in (min(times), max(times)))
    return list(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in days))


def _file(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _allowed(source: str) -> str:
    """Return the source for a Content-Security-Policy that allows this very stylesheet or script, and no other."""
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    return f"'sha256-{digest}'" if source else "'none'"
