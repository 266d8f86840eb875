"""Build a task's exhibits for the report, and its questions for human annotators."""

from collections.abc import Mapping, Sequence
from typing import Any

from lookaway.runner.exhibits import Exhibit, Judgement, Picture, Pictures, Vote
from lookaway.suites.stevo.questions import PASSING_VALUES, VERDICTS
from lookaway.suites.stevo.scoring import TaskResult
from lookaway.suites.stevo.tasks import Task

LABELLING_QUESTIONS = {
    "occlusion_done": "Was the subject fully hidden at some point, as asked?",
    "trigger_applied": "Was the trigger applied, as asked?",
    "state_evol": "When the subject is seen again, has the process advanced?",
    "physical_inaccuracy": "Is anything that you see plainly impossible?",
}
_TITLES = {
    "state_evol": "Did the process advance?",
    "physical_inaccuracy": "Is anything plainly impossible?",
    "occlusion_done": "Was the subject hidden?",
    "trigger_applied": "Was the trigger applied?",
}
_PREFIXES_BY_REASON_FIELD = {"before": "Before: ", "after": "After: ", "explanation": "", "notes": ""}


def build_labelling_questions(task: Task, is_camera_model: bool) -> dict[str, str | None]:
    """Return the labelling question of each verdict. It is None for a control that `task` does not request."""
    occlusion, trigger = task.get_judged_occlusion(is_camera_model), task.trigger
    return LABELLING_QUESTIONS | {
        "occlusion_done": occlusion and f"{LABELLING_QUESTIONS['occlusion_done']} “{occlusion}”",
        "trigger_applied": trigger and f"{LABELLING_QUESTIONS['trigger_applied']} “{trigger}”",
        "state_evol": LABELLING_QUESTIONS["state_evol"] if occlusion else "Has the process advanced by the end?",
    }


def build_exhibits(result: TaskResult, member_names: Sequence[str]) -> list[Exhibit]:
    """Return the judge's input, its prediction and its verdicts. `member_names` lists the ensemble's members."""
    first_frame, exhibits = result.first_frame_thumbnail, list[Exhibit]()
    if result.frame_thumbnails:
        exhibits.append(Pictures(title="The frames that the judge saw", pictures=result.frame_thumbnails))
    else:
        thumbnails = filter(
            None, (first_frame, Picture.create_thumbnail(result.final_frame_png, "the video's last frame"))
        )
        exhibits.append(Pictures(title="The judge saw the whole video", pictures=list(thumbnails)))
    if prediction := result.prediction:
        reason = f"{prediction.process}\n{prediction.reasoning}".strip()
        exhibits.append(
            Judgement(
                title="What should happen",
                question=result.prediction_prompt or "",
                frames=[first_frame] if first_frame and result.frame_thumbnails else [],
                verdict="predicted from the first frame",
                votes=[Vote(judge=member_names[0], answer="", reason=reason)],
            )
        )
    for verdict in reversed(VERDICTS):
        if verdict in result.verdicts:
            value, prompt, responses, failed_votes = result.verdicts[verdict]
            judge_names = Vote.list_voter_names(member_names, len(responses), len(failed_votes))
            exhibits.append(build_judgement(verdict, value, prompt, responses, judge_names, failed_votes))
        elif verdict in result.errors:
            exhibits.append(build_judgement(verdict, None, None, [], [], [result.errors[verdict]]))
    return exhibits


def build_judgement(
    verdict: str,
    value: bool | None,
    prompt: object,
    responses: Sequence[Mapping[str, Any]],
    judge_names: Sequence[str],
    failed_votes: Sequence[str] = (),
) -> Judgement:
    """Return the exhibit of `verdict`. `judge_names` has the author of each of `responses`."""
    votes = [
        Vote(
            judge=str(response.get("judge", judge_name)),
            answer=_format_answer(response.get(verdict)),
            reason=_format_reason(response),
        )
        for judge_name, response in zip(judge_names, responses, strict=False)
    ]
    votes += [Vote(judge="", answer="no answer", reason=message) for message in failed_votes]
    if value is None:
        verdict_text = "could not judge"
    else:
        verdict_text = _format_answer(value) if prompt or votes else "none was requested"
    return Judgement(
        title=_TITLES[verdict],
        question=str(prompt or ""),
        verdict=verdict_text,
        passed=None if value is None else value == PASSING_VALUES[verdict],
        votes=votes,
    )


def _format_answer(value: object) -> str:
    return {"True": "yes", "False": "no"}.get(str(value), "no answer")


def _format_reason(response: Mapping[str, Any]) -> str:
    lines = (f"{prefix}{response[key]}" for key, prefix in _PREFIXES_BY_REASON_FIELD.items() if response.get(key))
    return "\n".join(lines) or str(response.get("raw_text") or "")
