from hypothesis import given
from hypothesis import strategies as st

from medtasks.core.item import Item
from medtasks.exchange.submission import QUOTED_WORDS, SubmittedReply, with_quotes, without_quotes
from medtasks.scoring.report import Report

TEXTS = st.lists(st.sampled_from(["no ", "mass ", "seen.\n"]), max_size=40).map("".join)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3))
def test_replies_come_back_whole_and_no_passage_of_a_report_travels(rows):
    items = [Item(f"{n:016x}", "p", "Report.", (), Report(report), "") for n, (report, _) in enumerate(rows)]
    replies = [reply for _, reply in rows]
    sent = with_quotes(items, replies)
    received = [
        SubmittedReply(id=item.id, fingerprint=item.id, reply=reply) for item, reply in zip(items, sent, strict=True)
    ]
    assert [text for _, text in without_quotes(items, received, "the test")] == replies
    for text in (part for reply in sent for part in ([reply] if isinstance(reply, str) else reply)):
        if isinstance(text, str) and len(text.split()) > QUOTED_WORDS + 1:
            assert not any(text in report for report, _ in rows)
