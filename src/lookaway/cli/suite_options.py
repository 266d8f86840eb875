"""Add the flags of the suite that a command line names, generated from the suite's options model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from importlib.metadata import entry_points
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAliasType, cast, get_args, get_origin, override

import typer
from typer import Option
from typer.core import TyperCommand

from lookaway.cli.options import NetworkOptions, parse_assignments
from lookaway.errors import UsageError

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from lookaway.runner import Suite
    from lookaway.runner.suite import SuiteCommand

_VALUES_KEY = "lookaway.suite_options"
"""The key in `Context.meta` of the values of the generated flags."""


@dataclass
class SuiteArguments:
    """The values of the suite-specific options. The suite validates them."""

    context: typer.Context
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option of a plug-in suite that declares no flags.")
    ] = None

    def get_keywords(self, api_function: Callable[..., Any]) -> dict[str, Any]:
        """Return the options as keywords of `api_function`. Raises `UsageError` if one is not suite-specific."""
        assignments = parse_assignments("--option", self.option)
        keywords = {name.replace("-", "_"): value for name, value in assignments.items()}
        if common_names := keywords.keys() & signature(api_function).parameters.keys():
            raise UsageError(f"{min(common_names)} is not a suite's own option, so it cannot be passed with --option")
        return dict(self.context.meta.get(_VALUES_KEY, {})) | keywords


class SuiteAwareCommand(TyperCommand):
    """A command whose first argument is a suite. Of the suite-specific options, it has only that suite's."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if suite := self._load_named_suite(args):
            self._add_suite_flags(suite, ctx.meta.setdefault(_VALUES_KEY, {}))
        else:
            self.epilog = f"Run `lookaway {self.name} SUITE --help` for the options of a suite."
            ctx.ignore_unknown_options = ctx.allow_extra_args = True  # The error will be about the suite's name.
        return super().parse_args(ctx, args)

    @override
    def invoke(self, ctx: Any) -> Any:
        # `worlds` also accepts plug-ins that are not suites, so their unknown flags have not been reported yet.
        if ctx.args and ctx.params["suite"].lower() in entry_points(group="lookaway.worlds").names:
            raise UsageError(f"unexpected arguments: {' '.join(ctx.args)}")
        return super().invoke(ctx)

    def _load_named_suite(self, args: Sequence[str]) -> Suite | None:
        """Return the suite that the first matching argument names, skipping the values of known options."""
        value_flags = {flag for option in self.params if not getattr(option, "is_flag", True) for flag in option.opts}
        previous_args = ("", *args)
        names = [
            arg
            for previous, arg in zip(previous_args, args, strict=False)
            if previous not in value_flags and arg[:1] != "-"
        ]
        if not names:
            return None
        from lookaway.runner.suite import load_suite, normalise_suite_name

        suite_names = entry_points(group="lookaway.suites").names
        return next((load_suite(name) for name in names if normalise_suite_name(name) in suite_names), None)

    def _add_suite_flags(self, suite: Suite, values: dict[str, Any]) -> None:
        """Add the flags of `suite`, which write to `values`, and hide the common options that cannot apply to it."""
        command = cast("SuiteCommand", self.name)
        model = suite.get_option_model(command)
        common_names = {option.name for option in self.params}
        hidden_names = set() if suite.uses_networks else {field.name for field in fields(NetworkOptions)}
        hidden_names |= {"option"} if model or type(suite).__module__.startswith("lookaway.") else set()
        for option in cast("list[Any]", self.params):
            is_judge_option = (getattr(option, "help", None) or "").startswith("Judge:")
            if option.name in hidden_names or (is_judge_option and not suite.uses_judge):
                option.hidden = True
        suite_fields = {
            name: field for name, field in (model.model_fields if model else {}).items() if name not in common_names
        }
        self.params[:0] = _build_flags(suite_fields, values)
        if example := suite.examples.get(command):
            self.epilog = f"\b\nExample:\n  {example}"


def _build_flags(model_fields: dict[str, FieldInfo], values: dict[str, Any]) -> list[Any]:
    """Return a Typer option for each of `model_fields`. An option that is given stores its value in `values`."""

    def store_value(param: typer.CallbackParam, value: Any) -> None:
        if value not in (None, False, [], ()):
            values[str(param.name)] = value

    def declare_flags() -> None: ...

    parameters = []
    for name, field in model_fields.items():
        types = list(_flatten_annotation(field.annotation))
        choices = [choice for member in types if get_origin(member) is Literal for choice in get_args(member)]
        is_list = any(get_origin(member) in (tuple, list) for member in types)
        value_type: Any = bool if field.annotation is bool else list[str] | None if is_list else str | None
        option = Option(
            f"--{name.replace('_', '-')}",
            help=" ".join((field.description or "").split()),
            metavar="|".join(choices) or None if value_type is not bool else None,
            callback=store_value,
            expose_value=False,
        )
        default = False if value_type is bool else None
        parameters.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[value_type, option])
        )
    declare_flags.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    declare_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False)
    app.command()(declare_flags)
    return list(typer.main.get_command(app).params)


def _flatten_annotation(annotation: Any) -> Iterator[Any]:
    """Yield `annotation` and every type that is nested in it, through unions and `type` aliases."""
    yield annotation
    for alias in (annotation, get_origin(annotation)):
        if isinstance(alias, TypeAliasType):
            yield from _flatten_annotation(alias.__value__)
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _flatten_annotation(argument)
