from pathlib import Path

import numpy as np
import pytest

from lookaway import LookawayError
from lookaway.perception.runtime import BatchedInference, InferenceRuntime
from lookaway.weights import Weights

pytestmark = pytest.mark.models

WEIGHTS = Weights("Example", Path("example.pth"), "hash")


def test_each_runtime_loads_a_model_once_and_caches_a_failure(runtime):
    requested_sizes = []

    def load_model(weights, size):
        requested_sizes.append(size)
        return bytearray(size)

    assert runtime.get_model(load_model, WEIGHTS, 1) is runtime.get_model(load_model, WEIGHTS, 1)
    for _ in range(2):
        with pytest.raises(LookawayError, match=r"example\.pth does not load as Example: negative count"):
            runtime.get_model(load_model, WEIGHTS, -1)
    InferenceRuntime().get_model(load_model, WEIGHTS, 1)
    assert requested_sizes == [1, -1, 1] and runtime.load_counts == {"Example": 1}


def test_unsubmitted_images_of_one_video_are_not_batched_with_the_next(runtime):
    batches = []

    def double_values(weights, images):
        batches.append(images.ravel().tolist())
        return 2 * images.ravel()

    queue_image = BatchedInference(double_values, WEIGHTS, batch_size=3, first_batch_size=2)
    for value in (1, 2, 3):
        queue_image(np.array([value], np.uint8))
    runtime.start_video()
    pending_results = [queue_image(np.array([value], np.uint8)) for value in range(4, 10)]
    assert [get_result() for get_result in pending_results] == [8, 10, 12, 14, 16, 18]
    assert batches == [[1, 2], [4, 5], [6, 7, 8], [9]]
