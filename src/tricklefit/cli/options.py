"""What the data commands share: options, the client, and errors as plain messages."""

import functools
import json
import math
import re
from collections.abc import Callable
from typing import Any

import click

from tricklefit.cli.terminal import harmless, note
from tricklefit.errors import TricklefitError, Unauthenticated

Command = Callable[..., Any]

# The service names its options as they are in a request.
_FLAGS = [
    (re.compile(r"the option (target|decimal|encoding|separator|header|sheet)\b"), r"--\1"),
    (re.compile(r"the option date_order\b"), "--date-order"),
    (re.compile(r'create the model with "missing": \[(".*")\]'), r"create the model with --missing \1"),
    (re.compile(r'with "classes": \[(\S+), (\S+)\]'), r"with --classes \1,\2 or --task multiclass"),
]


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def in_flags(text: str) -> str:
    for pattern, flag in _FLAGS:
        text = pattern.sub(flag, text)
    return text


def explained(error: TricklefitError) -> str:
    detail = in_flags(error.detail)
    if isinstance(error, Unauthenticated):
        detail += " (the command line reads its key from TRICKLEFIT_API_KEY)"
    return detail


def with_client(command: Command) -> Command:
    """Adds --url and --json, and passes a client as the first argument."""

    @click.option(
        "--url", envvar="TRICKLEFIT_URL", show_envvar=True, help="The service. [default: this machine]"
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
    @functools.wraps(command)
    def run(url: str | None, **arguments: Any) -> None:
        from tricklefit.client import Client

        warn = functools.cache(lambda message: note(f"Warning: {message}"))
        try:
            with Client(url, on_warning=warn) as client:
                command(client, **arguments)
        except TricklefitError as error:
            raise click.ClickException(harmless(explained(error))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(harmless(str(error))) from None

    return run


def typed(text: str) -> Any:
    """A number, true, false, a list or an object if the text is that in JSON, and else the text itself."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, float) and not math.isfinite(value) else value


def label(text: str) -> Any:
    """A number only if it would be written the same way, so that `007` and `1.50` stay as they are."""
    value = typed(text)
    return value if isinstance(value, int | float) and json.dumps(value) == text else text


def feature_types(text: str) -> dict[str, Any]:
    parts = [part.strip().rpartition(":") for part in text.split(",")]
    features = {name or kind: kind if name else "number" for name, _, kind in parts}
    if len(features) < len(parts):
        raise click.BadParameter("a name is there twice", param_hint="features")
    return features


def assignments(context: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [value.rpartition("=") for value in values]
    if not all(name for name, _, _ in pairs):
        raise click.BadParameter(f"expected {param.make_metavar(context)}")
    return {name: value for name, _, value in pairs}


def _separator(_context: click.Context, _param: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", "\\t") else value
    if value is not None and len(value) != 1 and value != "blanks":
        raise click.BadParameter("expected one character, tab or blanks")
    return value


model_argument = click.argument("name", metavar="MODEL")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask, even at a terminal.")

data_file = stacked(
    click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, allow_dash=True)),
    click.option(
        "--separator", callback=_separator, metavar="CHAR", help="CSV: also tab, or blanks. [default: found]"
    ),
    click.option(
        "--header",
        type=click.IntRange(0, 10_000),
        metavar="LINE",
        help="The line with the names, or 0 for none. [default: found]",
    ),
    click.option("--sheet", metavar="NAME", help="Of a workbook. [default: found]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: needed only where it is in doubt."),
    click.option("--encoding", metavar="NAME", help="CSV: such as cp1252. [default: UTF-8]"),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"]),
        help="How to read 03/05/24; needed only where no date tells.",
    ),
)

labelled = stacked(
    click.option(
        "--target",
        default="y",
        show_default=True,
        metavar="COLUMN",
        help="The label column: its name or number.",
    ),
    click.option("--weight", metavar="COLUMN", help="The column of sample weights."),
    click.option(
        "--on-error",
        type=click.Choice(["refuse", "skip"]),
        default="refuse",
        show_default=True,
        help="Stop at a bad row, or leave it out and report it.",
    ),
)

spec_options = stacked(
    click.option("--task", type=click.Choice(["binary", "multiclass", "regression"])),
    click.option("--rule", metavar="NAME", help="One of `tricklefit rules`. [default: auto]"),
    click.option(
        "--param", "params", multiple=True, callback=assignments, metavar="NAME=VALUE", help="Of the rule."
    ),
    click.option("--classes", metavar="A,B", help="Binary: negative,positive. Multiclass: a closed list."),
    click.option("--scale/--no-scale", default=None, help="Standardise numbers. [default: the rule's]"),
    click.option("--cross", "crosses", multiple=True, metavar="A,B", help="Categories to combine."),
    click.option(
        "--match-case", is_flag=True, default=None, help="Keep labels and categories such as a and A apart."
    ),
    click.option(
        "--private-text/--no-private-text",
        default=None,
        help="Mask addresses and long numbers in text, and spell out no rare words. [default: on]",
    ),
    click.option("--missing", multiple=True, metavar="VALUE", help="A value that means 'missing'."),
    click.option(
        "--class-weight", "class_weights", multiple=True, callback=assignments, metavar="LABEL=WEIGHT"
    ),
    click.option("--time", metavar="COLUMN", help="The datetime or number that says when a row happened."),
    click.option("--per", metavar="COLUMN", help="The category whose values each have their own behaviour."),
    click.option("--wait-seconds", type=float, help="Take late labels, for this long after a prediction."),
    click.option("--default-label", metavar="LABEL", help="Learned when no late label comes."),
)


def take_spec(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the values of `spec_options`, and returns the given ones as `Client.create` takes them."""
    classes, wait, default = (options.pop(name) for name in ("classes", "wait_seconds", "default_label"))
    if default is not None and wait is None:
        raise click.UsageError("--default-label needs --wait-seconds")
    late_labels = {"wait_seconds": wait, "default": None if default is None else label(default)}
    spec = {
        **{
            name: options.pop(name)
            for name in ("task", "rule", "scale", "match_case", "private_text", "time", "per")
        },
        **{
            key: {name: typed(text) for name, text in options.pop(key).items()}
            for key in ("params", "class_weights")
        },
        "classes": classes and [label(text.strip()) for text in classes.split(",")],
        "crosses": [cross.split(",") for cross in options.pop("crosses")],
        "missing": [label(text) for text in options.pop("missing")],
        "late_labels": None if wait is None else late_labels,
    }
    return {name: value for name, value in spec.items() if value or value is False}
