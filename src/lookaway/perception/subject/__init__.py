"""Tracking of one coloured subject through a video that starts from a known image."""

from lookaway.perception.subject.observations import SubjectObservation, SubjectTrack
from lookaway.perception.subject.state_tracking import SubjectTracking

__all__ = ["SubjectObservation", "SubjectTrack", "SubjectTracking"]
