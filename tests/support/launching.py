"""What the tests of shards and ranks share: tasks with corpus metrics, and replies that vary by item."""

from medtasks.core.hashing import stable_random
from medtasks.sources.radiographs import NIH_LABELS
from tests.support.running import prepare

DIAGNOSIS, REPORT, RETRIEVAL = TASKS = "motor_diagnosis_chestxray14", "motor_report_iu_xray", "motor_retrieval_iu_xray"
SOURCES = "nih_chestxray14", "iu_xray"
QUICK = {"meteor": False}  # Java takes many seconds to start
AWKWARD = """it's a "name" $HOME $(id) `id` #1; *"""


def varied_replies(root):
    """A function from any JSON value that tells items apart to a reply: some report, then some findings."""
    reports = [item.target for item in prepare(REPORT, root).items]

    def reply(question):
        draw = stable_random(question)
        return f"{draw.choice(reports)} {', '.join(draw.sample(sorted(NIH_LABELS), 4))}"

    return reply


def assert_same_run(ours, theirs):
    """Both are runs, as `read_run` gives them."""
    assert ours.results == theirs.results
    assert ours.assessments == theirs.assessments
    for name, task in theirs.tasks.items():
        assert ours.tasks[name].setup == task.setup
        assert (ours.tasks[name].items, ours.tasks[name].replies) == (task.items, task.replies)


def snapshot(folder):
    """A folder's own times change with any file that is made in it, even one that is removed again."""
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in (folder, *folder.rglob("*"))}
