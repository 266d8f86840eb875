"""The frames, chart and overlay that the report shows for a video."""

from lookaway.perception.pixels import SampledFrames
from lookaway.perception.subject import SubjectTrack
from lookaway.runner.exhibits import Band, Chart, Exhibit, Line, Outline, Overlay, Picture, Pictures, Point
from lookaway.suites.unseen.outcomes import Classification


def build_exhibits(result: Classification, track: SubjectTrack, thumbnails: SampledFrames, fps: float) -> list[Exhibit]:
    """Return the `thumbnails` of a video and, if any state was measured, its state chart and the subject's boxes."""
    frames = [
        Picture(jpeg=jpeg, caption=f"{index / fps:.2f} s", time=index / fps)
        for jpeg, index in zip(thumbnails.jpegs, thumbnails.slots, strict=True)
    ]
    exhibits: list[Exhibit] = [Pictures(title="The video", pictures=frames)]
    if not (states_by_time := dict(result.states)):
        return exhibits
    times = [round(observation.time, 3) for observation in track.glimpses]
    measured_points: list[Point | None] = [
        (time, round(states_by_time[observation.time], 4)) if observation.time in states_by_time else None
        for time, observation in zip(times, track.glimpses, strict=True)
    ]
    lines, bands = [Line(name="measured", points=measured_points)], []
    if trend := result.trend:
        end_points: list[Point | None] = [(time, round(trend.predict_state(time), 4)) for time in (times[0], times[-1])]
        lines.append(Line(name="at its earlier rate", points=end_points, expected=True))
    if result.hidden_interval:
        start_time, end_time = result.hidden_interval
        bands.append(Band(label="hidden", start=start_time, end=end_time, passed=result.passed))
    chart = Chart(
        title=f"{result.outcome.replace('_', ' ').capitalize()}: {result.reason}".removesuffix(": "),
        x_label="time (s)",
        y_label="state (1 is the end of the process)",
        lines=lines,
        shaded=bands,
    )
    boxes = [observation.box if observation.time in states_by_time else None for observation in track.glimpses]
    outline = Outline(label="subject", expected=False, boxes=boxes)
    return [*exhibits, chart, Overlay(title="The subject", times=times, outlines=[outline])]
