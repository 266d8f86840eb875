"""The command-line options that configure a judge, shared by every command that uses one."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import lookaway
from lookaway.errors import UsageError

if TYPE_CHECKING:
    from lookaway.judges import JudgeSpec

SPEC_HELP = "gemini:MODEL, openai:MODEL, anthropic:MODEL or local:HUB_ID_OR_DIRECTORY."

Concurrency = Annotated[int, Option(help="Judge: the maximum number of concurrent calls.")]
NoProbe = Annotated[bool, Option("--no-probe", help="Judge: skip the check that frames reach the judge.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Judge: request new answers instead of using cached ones.")]


@dataclass
class JudgeOptions:
    """The values of the judge options."""

    base_url: Annotated[list[str] | None, Option(metavar="URL", help="Judge: the URL of a compatible server.")] = None
    api_key_env: Annotated[
        list[str] | None, Option(metavar="NAME", help="Judge: the environment variable that holds the API key.")
    ] = None
    wire_api: Annotated[Literal["chat", "responses"] | None, Option(help="Judge: the OpenAI API to use.")] = None
    judge_input: Annotated[
        Literal["frames", "video", "input_video"] | None, Option(help="Judge: the format in which clips are sent.")
    ] = None
    judge_fps: Annotated[float | None, Option(help="Judge: the frame rate at which it samples a video.")] = None
    max_frames: Annotated[
        int | None, Option(help="Judge: the maximum number of images in one request. Frames are subsampled to fit.")
    ] = None
    judge_timeout: Annotated[float, Option(help="Judge: the timeout of one call, in seconds.")] = 300
    extra_body: Annotated[
        str | None, Option(metavar="JSON", help="Judge: additional fields for each request body.")
    ] = None
    rpm: Annotated[float | None, Option(help="Judge: the maximum number of calls per minute.")] = None
    max_calls: Annotated[int | None, Option(help="Judge: stop after this number of calls.")] = None

    def build_specs(self, names: list[str]) -> list[JudgeSpec]:
        """Return a `JudgeSpec` for each of `names`, where "" is the suite's default judge.

        In an ensemble of several services, an option applies to the judges that support it. An option that no judge
        supports is passed to all of them, so that opening a judge raises `UsageError`.
        """
        from lookaway.judges.judge import load_judge_class

        urls = _assign_to_judges("--base-url", self.base_url, names)
        key_variables = _assign_to_judges("--api-key-env", self.api_key_env, names)
        shared_options = {"wire_api": self.wire_api, "timeout": self.judge_timeout, "extra_body": self._parse_body()}
        unsupported_per_judge = [set(load_judge_class(name).unsupported_options if name else ()) for name in names]
        unsupported_by_all = set.intersection(*unsupported_per_judge)
        specs = []
        for name, url, key_variable, unsupported_options in zip(
            names, urls, key_variables, unsupported_per_judge, strict=True
        ):
            omitted_options = unsupported_options - unsupported_by_all
            options: dict[str, Any] = {
                option: value for option, value in shared_options.items() if option not in omitted_options
            }
            specs.append(
                lookaway.JudgeSpec(
                    name,
                    base_url=url or None,
                    api_key_env=key_variable or None,
                    form=self.judge_input,
                    fps=self.judge_fps,
                    max_frames=self.max_frames,
                    **options,
                )
            )
        return specs

    def _parse_body(self) -> dict[str, Any]:
        try:
            extra_body = json.loads(self.extra_body or "{}")
        except ValueError, RecursionError:
            extra_body = None
        if not isinstance(extra_body, dict):  # The value is not quoted, because it may contain a secret.
            raise UsageError("""--extra-body must be a JSON object, such as '{"top_k": 20}'""")
        return extra_body


def _assign_to_judges(flag: str, values: list[str] | None, names: list[str]) -> list[str]:
    """Return one of `values` for each judge in `names`.

    A single value applies to all judges only if they use one service, so that no key is sent to another service.
    """
    if not values or (len(values) == 1 and len({name.partition(":")[0] for name in names}) == 1):
        return (values or [""]) * len(names)
    if len(values) != len(names):
        raise UsageError(
            f'{flag} must be given once for each --judge, in order, with "" for the default; '
            f"got {len(values)} for {len(names)} judges"
        )
    return values
