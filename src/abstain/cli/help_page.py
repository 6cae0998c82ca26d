"""The layout of `abstain COMMAND --help`."""

from typing import Any

from typer.core import TyperCommand


class Command(TyperCommand):
    """Typer's plain help has no sections, and shows Python's types beside arguments."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return [*(_name(each) if each.required else f"[{_name(each)}]" for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for each in self.get_params(ctx):
            if each.param_type_name == "argument":
                sections["Arguments"].append((_name(each), getattr(each, "help", None) or ""))
            elif record := each.get_help_record(ctx):
                sections.setdefault(getattr(each, "rich_help_panel", None) or "Options", []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _name(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper()) + "..." * (argument.nargs != 1)
