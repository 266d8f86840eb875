import numpy as np

from lookaway.perception.track_association import CandidateDetection, TrackAssociator

RED, BLUE = np.array([1.0, 0]), np.array([0.6, 0.8])


def create_candidate(x, appearance, size=100, is_confident=True):
    return CandidateDetection("person", np.array([x, 0, x + size / 3, size]), appearance, is_confident)


def assign_track_ids(associator, time, *candidates):
    return [detection.track_id for detection in associator.assign_tracks(time, candidates)]


def test_detections_after_an_absence_are_matched_by_appearance_or_start_a_new_track():
    associator = TrackAssociator()
    assert assign_track_ids(associator, 0, create_candidate(0, RED), create_candidate(500, BLUE)) == [1, 2]
    assert assign_track_ids(
        associator, 5, create_candidate(0, BLUE), create_candidate(500, RED), create_candidate(900, np.array([-1.0, 0]))
    ) == [2, 1, 3]


def test_small_detection_far_from_a_track_starts_a_new_track():
    associator = TrackAssociator()
    assert assign_track_ids(associator, 0, create_candidate(1200, RED, size=20)) + assign_track_ids(
        associator, 0.125, create_candidate(10, RED, size=20)
    ) == [1, 2]


def test_low_confidence_detection_continues_a_track_but_does_not_start_one():
    associator = TrackAssociator()
    assert assign_track_ids(
        associator, 0, create_candidate(0, RED), create_candidate(500, BLUE, is_confident=False)
    ) == [1]
    assert assign_track_ids(associator, 0.125, create_candidate(8, RED, is_confident=False)) == [1]
