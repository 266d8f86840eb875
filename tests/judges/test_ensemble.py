import asyncio
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lookaway import UsageError
from lookaway.judges import CouldNotJudgeError, JudgeEnsemble, JudgeSpec

RULES_BY_MODE = {
    "majority": lambda yes_count, size: 2 * yes_count > size,
    "unanimous": lambda yes_count, size: yes_count == size,
    "any": lambda yes_count, size: yes_count > 0,
}
JUDGE = JudgeSpec("openai:judge")


def run_ensemble(votes, mode, all_votes=False):
    """Return the combined grades, or None, and the number of members asked. A vote of None raises an error."""
    requested_indices = []

    async def get_vote(_judge, vote_index):
        requested_indices.append(vote_index)
        if votes[vote_index] is None:
            raise CouldNotJudgeError("unreadable")
        return votes[vote_index]

    try:
        grades = asyncio.run(
            JudgeEnsemble.from_judges([JUDGE], len(votes), mode, all_votes).collect_votes(get_vote, list)
        ).grades
    except CouldNotJudgeError:
        grades = None
    return grades, len(requested_indices)


@pytest.mark.parametrize("mode", RULES_BY_MODE)
@pytest.mark.parametrize("size", range(1, 6))
def test_boolean_votes_give_the_result_of_the_full_ensemble_with_no_unnecessary_call(mode, size):
    def get_possible_results(votes):
        yes_count, unknown_count = votes.count((1,)), size - len(votes) + votes.count(None)
        return {RULES_BY_MODE[mode](count, size) for count in (yes_count, yes_count + unknown_count)}

    for votes in product([(0,), (1,), None], repeat=size):
        grades, call_count = run_ensemble(votes, mode)
        possible_results = get_possible_results(votes)
        assert grades == (list(possible_results) if len(possible_results) == 1 else None)
        assert len(get_possible_results(votes[: call_count - 1])) == 2
        assert run_ensemble(votes, mode, all_votes=True) == (grades, size)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 0.25, 0.5, 0.75, 1])] * 3), min_size=1, max_size=7),
    st.sampled_from(list(RULES_BY_MODE)),
)
def test_combined_grade_is_the_minimum_the_lower_median_or_the_maximum(votes, mode):
    rank = {"unanimous": 0, "majority": (len(votes) - 1) // 2, "any": -1}[mode]
    assert run_ensemble(votes, mode)[0] == [sorted(column)[rank] for column in zip(*votes, strict=True)]


def test_members_are_assigned_round_robin():
    second_judge = JudgeSpec("gemini:judge")
    assert JudgeEnsemble.from_judges([JUDGE, second_judge], 3, "unanimous_true") == JudgeEnsemble(
        (JUDGE, second_judge, JUDGE), "any"
    )


@pytest.mark.parametrize(("size", "mode"), [(1, "any"), (1000, "any"), (3, "most")])
def test_invalid_size_or_mode_is_a_usage_error(size, mode):
    with pytest.raises(UsageError):
        JudgeEnsemble.from_judges([JUDGE, JudgeSpec("gemini:judge")], size, mode)
