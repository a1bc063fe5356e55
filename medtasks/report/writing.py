"""Writes the page, the tables beside it and the figures."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from medtasks.core.errors import OptionError
from medtasks.core.files import write_text, written_whole
from medtasks.core.messages import progress
from medtasks.core.notices import notify
from medtasks.report.browser import Browser
from medtasks.report.contents import Contents
from medtasks.report.formats import as_csv, as_latex, as_markdown
from medtasks.report.overview import Overview
from medtasks.report.page import as_html
from medtasks.report.paper import FORMATS
from medtasks.report.pictures import Pictures
from medtasks.report.plots import Confusion, Figure, scores_figure, study_figures
from medtasks.report.tables import every_item, every_score, every_subgroup, in_plain_words, summaries
from medtasks.report.tasks import TaskView
from medtasks.runs.run import Run
from medtasks.sources.root import DataRoot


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

    `restricted` adds the images and text that may not be passed on, and `items=False` leaves out all item-level data.
    `replicates` says that the runs repeat one experiment, whatever their models are called. Pictures are drawn only
    from `data_dir`, or else from MEDTASKS_DATA. `figures` is a folder for PDF and SVG figures.
    """
    from medtasks.report.figures import drawn

    out, folder = Path(out).expanduser(), None if figures is None else Path(figures).expanduser()
    if out.is_dir():
        raise OptionError(f"--out names the page, and {out} is a folder. Give a name such as report.html.")
    if folder and folder.exists() and not folder.is_dir():
        raise OptionError(f"--figures names a folder, and {folder} is a file.")
    if restricted and not items:
        notify("unused_input", "--no-items leaves out every item, so --include-restricted adds nothing.")
    contents = Contents.of(runs, replicates, restricted, items)
    overview = Overview.of(contents, published=published)
    tasks, studies = [TaskView(contents, name) for name in contents.results], study_figures(contents)
    charts: list[Figure | Confusion] = [scores_figure(overview), *studies]
    for task in tasks:
        charts += *task.curves, *task.by_subgroup, *task.confusions
    kinds = ["svg", "pdf"] if folder else ["svg"]
    drawings = {chart.name: drawn(chart, kinds) for chart in progress(charts, "Drawing charts")}
    pictures = Pictures(DataRoot.named(data_dir), contents.restricted, out.with_name(f"{out.stem}.pictures"))
    browser = Browser.of(contents, pictures)
    page = as_html(contents, overview, tasks, studies, {name: each["svg"] for name, each in drawings.items()}, browser)

    short = summaries(contents)
    long = every_score(contents), every_subgroup(s for task in tasks for s in task.subgroups[0]), every_item(contents)
    beside = {f"{table.name}.csv": as_csv(table) if table.rows else None for table in (*short, *long)}
    printed = [in_plain_words(table) for table in short if table.rows and table.name != "leaderboard"]
    beside["tables.md"] = f"## Scores by model and task\n\n{FORMATS['markdown'](overview)}\n{as_markdown(printed)}"
    beside["tables.tex"] = f"{FORMATS['latex'](overview)}\n{as_latex(printed)}"

    written = []
    for path, text in (
        {out: page} | {out.with_name(f"{out.stem}.{end}"): text for end, text in beside.items()}
    ).items():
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
