import signal
import sys

import pytest
from support.clips import create_indexed_frames
from support.runs import create_case, write_run

from lookaway.cli import main
from lookaway.runner.exhibits import Judgement, Vote
from lookaway.runner.summary import Check
from lookaway.video import Clip, write_video


@pytest.fixture
def judged_run(tmp_path):
    """Twelve cases, each with a video and two questions. The judge answers yes to `hidden` in the even ones."""
    write_video(video := tmp_path / "clip.mp4", create_indexed_frames(16), 8)
    cases = [
        create_case(
            f"c{index:02}",
            index % 2,
            clip=Clip(video),
            checks=[
                Check(name="hidden", question="Was it hidden?", answer=index % 2 == 0),
                Check(name="melted", question="Did it melt?", answer=True),
            ],
            exhibits=[
                Judgement(title="Melting", verdict="yes", votes=[Vote(judge="j", answer="yes", reason="SECRET")])
            ],
        )
        for index in range(12)
    ]
    return write_run(tmp_path / "run", cases, rules={"both": {"hidden": True, "melted": True}})


@pytest.fixture
def run_command(monkeypatch, capsys):
    """A function that runs the command line in this process, and returns its exit status, output and errors."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run_in_process(*arguments):
        monkeypatch.setattr(sys, "argv", ["lookaway", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_in_process
