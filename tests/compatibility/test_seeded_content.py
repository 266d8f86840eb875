"""A seed gives the same episodes and tasks as in release 0.2.0, even after content is added."""

import hashlib
from copy import replace

from lookaway.plugins import load_plugin
from lookaway.world.content.layouts import LAYOUTS
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.making import Request
from lookaway.world.unseen.processes import PROCESSES

RELEASED_IDS_SHA256 = "aab27c9dfb76dfbb"


def test_added_script_layout_and_process_change_no_id_of_a_seed(tmp_path, monkeypatch):
    def build_moon(site):
        raise AssertionError("planning builds no layout")

    monkeypatch.setitem(LAYOUTS, "moon", build_moon)
    monkeypatch.setitem(PROCESSES, "comet", PROCESSES["ball"])
    for name, script in [*SCRIPTS.items(), ("moonwalk", SCRIPTS["sprint"])]:
        monkeypatch.setitem(SCRIPTS, name, replace(script, name=name, layouts=(*script.layouts, build_moon)))
    plans = (
        load_plugin("worlds", suite, "suite")(Request(tmp_path, 0, count, False, {}))
        for suite, count in (("prowbench", None), ("unseen", 64))
    )
    ids = sorted(target.id for plan in plans for target in plan.pieces)
    assert (len(ids), hashlib.sha256(" ".join(ids).encode()).hexdigest()[:16]) == (234, RELEASED_IDS_SHA256)
