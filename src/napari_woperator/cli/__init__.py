"""The `woperator` command. Each subcommand imports its dependencies when it runs, so that --help is fast."""

import atexit
import gc
import sys
from io import TextIOWrapper

import typer

from .apply import apply_operator
from .console import handle_input_errors
from .demo import show_demo
from .evaluate import evaluate_operator
from .inspect import inspect_operator
from .train import train_operator

app = typer.Typer(
    name="woperator",
    help="Trainable segmentation with look-up tables.",
    epilog="Exit status: 0 success; 1 some inputs failed; 2 invalid arguments or input; 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # formatting with rich would make --help a third slower
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command("demo")(handle_input_errors(show_demo))
app.command("train")(handle_input_errors(train_operator))
app.command("apply")(handle_input_errors(apply_operator))
app.command("evaluate")(handle_input_errors(evaluate_operator))
app.command("inspect")(handle_input_errors(inspect_operator))


def main() -> None:
    """Run the command line as the main program of the process."""
    # With the default settings, the garbage collector would spend half a second rescanning the imported modules.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # On Windows, redirected output uses a legacy code page, which cannot encode every class or file name.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="woperator")
