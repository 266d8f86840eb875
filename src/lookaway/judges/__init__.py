"""Questions for vision-language judges, and the clients of the services that answer them."""

from lookaway.judges.client import CallBudget, JudgeClient
from lookaway.judges.ensemble import EnsembleResult, JudgeEnsemble, parse_ensemble_mode
from lookaway.judges.judge import (
    Completion,
    CouldNotJudgeError,
    Judge,
    JudgeSpec,
    JudgeUnusableError,
    TryAgainError,
    UnsupportedInputError,
    open_judge,
)
from lookaway.judges.prompts import PromptTemplates
from lookaway.judges.question import Question
from lookaway.judges.request import Image, Message, MessagePart, Request, VideoPart, labelled

__all__ = [
    "CallBudget",
    "Completion",
    "CouldNotJudgeError",
    "EnsembleResult",
    "Image",
    "Judge",
    "JudgeClient",
    "JudgeEnsemble",
    "JudgeSpec",
    "JudgeUnusableError",
    "Message",
    "MessagePart",
    "PromptTemplates",
    "Question",
    "Request",
    "TryAgainError",
    "UnsupportedInputError",
    "VideoPart",
    "labelled",
    "open_judge",
    "parse_ensemble_mode",
]
