"""Writes the page, the tables beside it and the figures."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from medtasks.benchmarks import studies
from medtasks.core.errors import OptionError
from medtasks.core.files import write_text, written_whole
from medtasks.core.messages import progress
from medtasks.core.notices import declared_kind, notify
from medtasks.metrics.confusion import COLUMNS
from medtasks.report import charts, glossary, prose, tables
from medtasks.report.browser import Browser
from medtasks.report.contents import Contents
from medtasks.report.formats import as_csv, as_latex, as_markdown, cell_text
from medtasks.report.overview import Overview
from medtasks.report.pictures import Pictures
from medtasks.report.tasks import TaskView
from medtasks.runs.run import Run
from medtasks.runs.task_run import RELEASE
from medtasks.scoring.scored import COUNTS
from medtasks.sources.root import DataRoot

_SECTIONS = ("overview", "tasks", "gains", "studies", "methods", "items")
_FILTERS = (
    *(glossary.words, glossary.counted, glossary.fidelity, glossary.main_metrics, glossary.patients),
    *(cell_text, declared_kind, tables.in_plain_words),
)


def write_report(
    runs: Sequence[Run],
    out: Path | str,
    restricted: bool = False,
    replicates: bool = False,
    *,
    data_dir: Path | str | None = None,
    figures: Path | str | None = None,
    items: bool = True,
    published: bool = False,
) -> list[Path]:
    """Write a page for some runs, with its tables beside it. Return the files, the page first.

    `restricted` adds the images and text that may not be passed on. `medtasks.write_report` describes the others.
    """
    from medtasks.report.figures import COLOURS, MARKERS, drawn, look, outline

    out, folder = Path(out).expanduser(), None if figures is None else Path(figures).expanduser()
    if out.is_dir():
        raise OptionError(f"--out names the page, and {out} is a folder. Give a name such as report.html.")
    if folder and folder.exists() and not folder.is_dir():
        raise OptionError(f"--figures names a folder, and {folder} is a file.")
    if restricted and not items:
        notify("unused_input", "--no-items leaves out every item, so --include-restricted adds nothing.")
    contents = Contents(runs, replicates, restricted, items)
    overview, tasks = Overview(contents, published=published), [TaskView(contents, name) for name in contents.results]
    scores, of_studies = charts.scores_chart(overview), list(charts.study_charts(contents))
    shown = [scores, *of_studies, *(each for t in tasks for each in (*t.curves, *t.by_subgroup, *t.confusions))]
    kinds = ["svg", "pdf"] if folder else ["svg"]
    drawings = {chart.name: drawn(chart, kinds) for chart in progress(shown, "Drawing charts")}
    pictures = Pictures(DataRoot.named(data_dir), contents.restricted, out.with_name(f"{out.stem}.pictures"))
    page = _as_html(
        contents,
        overview,
        tasks=tasks,
        scores=scores,
        studies=of_studies,
        drawings={name: "data:image/svg+xml," + quote(each["svg"], " /=:;,()'") for name, each in drawings.items()},
        browser=Browser(contents, pictures),
        colours=COLOURS,
        markers=list(map(outline, MARKERS)),
        looks=[look(entry.number) for entry in contents.entries],
    )
    beside = {out.with_name(f"{out.stem}.{end}"): text for end, text in _tables(contents, overview, tasks).items()}
    written = []
    for path, text in ({out: page} | beside).items():
        if text is None:
            path.unlink(missing_ok=True)  # An earlier report's would pass for this one's.
        else:
            write_text(path, text, public=not contents.restricted)
            written.append(path)
    if folder:
        for name, kind in product(drawings, kinds):
            written.append(folder / f"{name}.{kind}")
            with written_whole(written[-1], not contents.restricted) as scratch:
                scratch.write_bytes(drawings[name][kind])
    return written


def _tables(contents: Contents, overview: Overview, tasks: Sequence[TaskView]) -> Mapping[str, str | None]:
    """Return each table's text by the end of its file's name, or None where these runs do not call for it."""
    short, long = tables.for_people(contents), tables.for_programs(contents, tasks)
    printed = [tables.models_by_tasks(overview), *(tables.in_plain_words(each) for each in short if each.rows)]
    texts = {f"{table.name}.csv": as_csv(table) if table.rows else None for table in (*short, *long)}
    markdown = "\n".join(f"## {each.caption}\n\n{as_markdown(each)}" for each in printed)
    return texts | {"tables.md": markdown, "tables.tex": as_latex(printed)}


def _as_html(contents: Contents, overview: Overview, **parts: object) -> str:
    def filled(name: str, **more: object) -> Markup:
        return Markup(_templates().get_template(name).render(parts | more).strip())

    declared = (*COUNTS, *(metric for each in contents.outcomes for metric in each.declared.values()))
    parts |= {
        "contents": contents,
        "overview": overview,
        "summary": prose.summary(overview),
        "methods": prose.methods(contents, overview),
        "findings": studies.findings(contents.study_tables),
        "metrics": {metric.name: metric for metric in declared},  # of all the tasks, for the tables that span several
    }
    sections, style = {name: filled(f"{name}.html") for name in _SECTIONS}, filled("page.css")
    script = Markup(files(__package__).joinpath("templates", "page.js").read_text("utf-8"))
    policy = f"default-src 'none'; img-src data: 'self' file:; style-src {_hash(style)}; script-src {_hash(script)}"
    policy += "; base-uri 'none'; form-action 'none'"
    return str(filled("page.html", sections=sections, style=style, script=script, policy=policy))


@cache
def _templates() -> Environment:
    loader, escaping = PackageLoader(__package__), select_autoescape()
    found = Environment(
        loader=loader, autoescape=escaping, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    found.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    found.filters |= {function.__name__: function for function in _FILTERS} | {"thousands": "{:,}".format}
    found.globals |= {"COLUMNS": COLUMNS, "FIDELITIES": glossary.FIDELITIES, "RELEASE": RELEASE}
    return found


def _hash(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
