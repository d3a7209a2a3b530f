import json
import logging

import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from nodetide.model.groups import GroupProblem
from nodetide.model.plan import ScaleDown, ScaleUp
from nodetide.model.reasons import KeepReason, Kept
from nodetide.report.decision_log import MOST_LINES, ChangeLog, DecisionLog
from nodetide.report.logs import configure_logging
from nodetide.report.settings import LogSettings
from nodetide.report.text import printable, truncated
from tests.report.plans import GROUP, plan, pod, unhelped

log = structlog.get_logger()

ODD = 'a"\n2026 ERROR forged\r\x1b[2J\x7f\x85\u2028\u202e\udc80 %s'


def test_a_text_line(logged):
    configure_logging(LogSettings())
    log.info("scaled up", group="a/b", new=3, why="two words", caches=("pods", "nodes"), empty="")
    (line,) = logged()
    assert (
        line.partition("Z ")[2] == 'INFO scaled up group=a/b new=3 why="two words" caches=pods,nodes empty=""'
    )


@pytest.mark.parametrize("layout", ["text", "json"])
def test_odd_text_stays_on_its_line(layout, logged):
    configure_logging(LogSettings(layout))
    log.warning(ODD, value=ODD, values=[ODD])
    logging.getLogger("library").error("%s", ODD)
    assert [line.isprintable() for line in logged()] == [True, True]


def test_a_traceback_is_indented_in_text_and_a_field_in_json(logged):
    configure_logging(LogSettings())
    log.error("failed", exc_info=ValueError(ODD))
    _, *traceback = logged()
    assert traceback
    assert all(line.startswith("    | ") and line.isprintable() for line in traceback)
    configure_logging(LogSettings("json"))
    log.error("failed", node="n1", exc_info=ValueError("why"))
    (entry,) = map(json.loads, logged())
    assert entry == {
        "ts": entry["ts"],
        "level": "error",
        "msg": "failed",
        "node": "n1",
        "exception": "ValueError: why",
    }


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (LogSettings(verbosity=4), 2),
        (LogSettings(verbosity=5), 3),
        (LogSettings(verbosity=9, threshold=logging.WARNING), 1),
    ],
)
def test_levels(settings, count, logged):
    configure_logging(settings)
    for write in (log.debug, log.info, log.warning, logging.getLogger("library").info):
        write("hello")
    assert len(logged()) == count


@given(st.text(), st.integers(11, 40))
def test_any_text_becomes_printable_and_short(text, most):
    safe = truncated(printable(text), most)
    assert safe.isprintable()
    assert len(safe.encode()) <= most


def test_only_changes_are_logged():
    def troubled():
        return plan(
            fault="sick",
            stale=("pods",),
            problems=(GroupProblem(GROUP, "bad annotation"),),
            up=ScaleUp(waiting=(unhelped(pod("a"), pod("b")),)),
            down=ScaleDown(kept={"n1": Kept(KeepReason.COOLDOWN, unneeded_since=0.0)}),
        )

    def lines(decided):
        with capture_logs() as logs:
            changes.decided(decided)
        return [line["event"] for line in logs]

    changes = ChangeLog(DecisionLog())
    assert lines(plan()) == ["node group found"]
    assert lines(plan()) == []
    assert lines(troubled()) == [
        "cluster is unhealthy; scaling has stopped",
        "caches are stale; no node is removed until they recover",
        "bad annotation",
        "pods get no new node",
        "pods get no new node",
        "node is unneeded",
    ]
    assert lines(troubled()) == []
    assert lines(plan(down=ScaleDown(kept={"n1": Kept(KeepReason.NO_PLACE)}))) == [
        "cluster is healthy again",
        "caches are fresh again",
        "problem cleared",
        "node is no longer unneeded",
    ]


def test_a_mass_change_is_summed_up():
    kept = {f"n{n}": Kept(KeepReason.COOLDOWN, unneeded_since=0.0) for n in range(500)}
    with capture_logs() as logs:
        ChangeLog(DecisionLog()).decided(plan(groups=[], down=ScaleDown(kept=kept)))
    assert (len(logs), logs[-1]["count"]) == (MOST_LINES + 1, 500 - MOST_LINES)
