"""Fills the page's templates."""

import base64
import hashlib
from collections.abc import Sequence
from functools import partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from medtasks.core.metric import Metric
from medtasks.core.notices import declared_kind
from medtasks.metrics.confusion import COLUMNS
from medtasks.report import glossary
from medtasks.report.browser import Browser, Card
from medtasks.report.contents import Contents
from medtasks.report.entries import COLOURS, MARKERS
from medtasks.report.formats import cell_text, notes_apart, numeric_columns
from medtasks.report.methods import Methods
from medtasks.report.overview import Overview
from medtasks.report.pictures import Pictures
from medtasks.report.plots import Figure
from medtasks.report.scores import Axis, Reading, fidelity, main_metrics
from medtasks.report.tasks import TaskView
from medtasks.runs.task_run import RELEASE
from medtasks.scoring.scored import COUNTS

MOST_BYTES = 19_000_000

_FILTERS = (
    *(cell_text, notes_apart, numeric_columns, fidelity, main_metrics),
    *(glossary.words, glossary.counted, declared_kind),
)


def as_html(
    contents: Contents, overview: Overview, tasks: Sequence[TaskView], studies: Sequence[Figure], pictures: Pictures
) -> str:
    """Return the page. The items get the room that the rest of it leaves."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {function.__name__: function for function in _FILTERS} | {"thousands": "{:,}".format}
    templates.globals |= {
        "Axis": Axis,
        "metrics": _declared(contents),
        "COLUMNS": COLUMNS,
        "Reading": Reading,
        "glossary": glossary,
    }
    templates.globals |= {"contents": contents, "overview": overview, "tasks": tasks, "studies": studies}

    def filled(name: str, **values: object) -> Markup:
        return Markup(templates.get_template(name).render(values))

    def marked_up(card: Card) -> str:
        return filled("item.html", card=card)

    sections = {name: filled(f"{name}.html") for name in ("overview", "tasks", "gains", "studies")}
    sections["methods"] = filled("methods.html", methods=Methods.of(contents, overview))
    room = MOST_BYTES - sum(len(section.encode()) for section in sections.values())
    browser = Browser.of(contents, pictures, marked_up, room) if contents.rows else None
    sections["items"] = filled("items.html", browser=browser) if browser else Markup()
    style = filled("page.css", colours=COLOURS)
    script = Markup(files(__package__).joinpath("templates", "page.js").read_text("utf-8"))
    page = partial(filled, "page.html", version=RELEASE, markers=MARKERS.values(), style=style, script=script)
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}"
    return str(page(sections=sections, browser=browser, policy=f"{policy}; base-uri 'none'; form-action 'none'"))


def _declared(contents: Contents) -> dict[str, Metric]:
    """Return the metrics of all the page's tasks, for the tables that span several."""
    return {each.name: each for each in COUNTS} | {n: m for each in contents.outcomes for n, m in each.declared.items()}


def _hash(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
