"""Helpers for tests that label a run, directly or through `lookaway view`."""

from contextlib import contextmanager

import httpx2

import lookaway
from lookaway.results.labels import Label, save_label


def create_client(viewer, **options):
    """Return an HTTP client with its own cookie jar, which represents one browser."""
    return httpx2.Client(base_url=viewer.url, trust_env=False, verify=False, timeout=120, **options)


@contextmanager
def serve_to_client(directory, blind=False, **client_options):
    """Serve `directory` on a new port, and yield a client for it."""
    with lookaway.view(directory, blind=blind) as viewer, create_client(viewer, **client_options) as client:
        yield client


def build_label(run_directory, annotator="ada", case_id="c00", name="hidden", answer=True):
    """Return the JSON body of a label, for a run whose cases share one video."""
    video_file = lookaway.load(run_directory).cases[0].video_file
    return {"annotator": annotator, "case_id": case_id, "video_file": video_file, "name": name, "answer": answer}


def save_answers(run_directory, annotator, answers, check_names=("hidden",)):
    """Save `answers` as the labels of cases c00, c01 and so on, for each of `check_names`."""
    template = build_label(run_directory, annotator)
    for index, answer in enumerate(answers):
        for name in check_names:
            save_label(run_directory, Label(**template | {"case_id": f"c{index:02}", "name": name, "answer": answer}))
