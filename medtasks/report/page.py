"""Fills the page's templates."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from medtasks.core.metric import Metric
from medtasks.core.notices import declared_kind
from medtasks.metrics.confusion import COLUMNS
from medtasks.report import glossary
from medtasks.report.browser import Browser
from medtasks.report.contents import Contents
from medtasks.report.entries import COLOURS, MARKERS
from medtasks.report.formats import cell_text, notes_apart, numeric_columns
from medtasks.report.methods import Methods
from medtasks.report.overview import Overview
from medtasks.report.plots import Figure
from medtasks.report.scores import Reading, fidelity, main_metrics, patients
from medtasks.report.summary import summary
from medtasks.report.tasks import TaskView
from medtasks.runs.task_run import RELEASE
from medtasks.scoring.scored import COUNTS

_FILTERS = (
    *(cell_text, notes_apart, numeric_columns, fidelity, main_metrics, patients),
    *(glossary.words, glossary.counted, declared_kind),
)


def as_html(
    contents: Contents,
    overview: Overview,
    tasks: Sequence[TaskView],
    studies: Sequence[Figure],
    drawings: Mapping[str, bytes],
    browser: Browser | None,
) -> str:
    """Return the page. `drawings` holds each chart's SVG, by its name."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {function.__name__: function for function in _FILTERS} | {"thousands": "{:,}".format}
    templates.globals |= {
        "drawings": {name: "data:image/svg+xml," + quote(svg, " /=:;,()'") for name, svg in drawings.items()},
        "metrics": _declared(contents),
        "COLUMNS": COLUMNS,
        "Reading": Reading,
        "glossary": glossary,
    }
    templates.globals |= {"contents": contents, "overview": overview, "tasks": tasks, "studies": studies}

    def filled(name: str, **values: object) -> Markup:
        return Markup(templates.get_template(name).render(values))

    sections = {name: filled(f"{name}.html") for name in ("tasks", "gains", "studies")}
    sections = {"overview": filled("overview.html", summary=list(summary(overview)))} | sections
    sections["methods"] = filled("methods.html", methods=Methods.of(contents, overview))
    sections["items"] = filled("items.html", browser=browser) if browser else Markup()
    style = filled("page.css", colours=COLOURS)
    script = Markup(files(__package__).joinpath("templates", "page.js").read_text("utf-8"))
    page = partial(filled, "page.html", version=RELEASE, markers=MARKERS.values(), style=style, script=script)
    policy = f"default-src 'none'; img-src data: 'self' file:; style-src {_hash(style)}; script-src {_hash(script)}"
    return str(page(sections=sections, browser=browser, policy=f"{policy}; base-uri 'none'; form-action 'none'"))


def _declared(contents: Contents) -> dict[str, Metric]:
    """Return the metrics of all the page's tasks, for the tables that span several."""
    return {each.name: each for each in COUNTS} | {n: m for each in contents.outcomes for n, m in each.declared.items()}


def _hash(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
