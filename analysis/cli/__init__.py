"""The command line. Each command is the `command` of the module of its name, loaded on use."""

import warnings
from importlib import import_module
from typing import Any

import click

from v1circuits.analysis.cli.inputs import guarded
from v1circuits.errors import V1CircuitsError, unknown

COMMANDS = (
    *("demo", "simulate", "tuning", "fit", "score", "verify", "diagram", "schedule"),
    *("benchmark", "tolerance", "train", "predict", "locate"),
    *("features", "dictionary", "wiring", "saliency", "gaze", "reproduce"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise click.UsageError(unknown("command", cmd_name, COMMANDS))
        return guarded(import_module(f"{__name__}.{cmd_name}").command)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and turn a user's mistake into one line."""
        try:
            with warnings.catch_warnings():
                # Our own limit on pixels is lower, and has its own message.
                warnings.filterwarnings("ignore", "Image size .* exceeds limit")
                return super().invoke(ctx)
        except click.UsageError as error:
            # With no context, click leaves out the usage lines.
            raise click.UsageError(_one_line(error.format_message())) from None
        except BrokenPipeError:
            raise  # click ends quietly when the output goes to `head`.
        except (V1CircuitsError, OSError) as error:
            raise click.ClickException(_one_line(str(error))) from None
        except MemoryError as error:
            raise click.ClickException(
                f"out of memory: {error or 'make the job smaller'}"
            ) from None


def _one_line(message: str) -> str:
    return " ".join(line.strip() for line in message.splitlines())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="v1circuits", prog_name="v1circuits")
def main() -> None:
    """Simulate circuits of the visual cortex, and recognise images with them.

    \b
    Example:
      v1circuits demo --out demo
    """
