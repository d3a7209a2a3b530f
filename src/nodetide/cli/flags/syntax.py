"""Splits a command line as Go's pflag does. argparse differs on `--a --b`, `--bool word` and `--a_b`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nodetide.cli.flags.flag import Flag
from nodetide.cli.flags.kinds import BOOL
from nodetide.model.errors import UsageError, did_you_mean


@dataclass(slots=True)
class CommandLine:
    flags: list[tuple[Flag, str]] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    """Arguments that belong to no flag."""
    wants_help: bool = False


def split(argv: Sequence[str], flags: Mapping[str, Flag]) -> CommandLine:
    line = CommandLine()
    rest = iter(argv)
    for argument in rest:
        if argument == "--":
            line.words += rest
        elif argument == "-h" or argument.partition("=")[0] in ("--help", "-help"):
            line.wants_help = True
            break
        elif argument.startswith("--"):
            line.flags.append(_long(argument, rest, flags))
        elif argument.startswith("-") and argument != "-":
            line.flags.append(_short(argument, rest, flags))
        else:
            line.words.append(argument)
    return line


def _long(argument: str, rest: Iterator[str], flags: Mapping[str, Flag]) -> tuple[Flag, str]:
    written, equals, value = argument[2:].partition("=")
    name = written.replace("_", "-")
    if name not in flags:
        negated = flags.get(name.removeprefix("no-"))
        if negated and negated.kind is BOOL:
            raise UsageError(f"unknown flag --{written}; did you mean --{negated.name}=false?")
        raise UsageError(f"unknown flag --{written}{did_you_mean(name, flags, '--') or '; see --help'}")
    flag = flags[name]
    return flag, value if equals else "true" if flag.kind is BOOL else _next_value(flag, rest)


def _short(argument: str, rest: Iterator[str], flags: Mapping[str, Flag]) -> tuple[Flag, str]:
    written = argument[1:].partition("=")[0]
    flag = flags.get(argument[1])
    if flag is None or (len(written) > 1 and written in flags):
        raise UsageError(f"unknown flag -{written}{did_you_mean(written, flags, '--') or '; see --help'}")
    return flag, argument[2:].removeprefix("=") if argument[2:] else _next_value(flag, rest)


def _next_value(flag: Flag, rest: Iterator[str]) -> str:
    value = next(rest, None)
    if value is None:
        raise UsageError(f"--{flag.name} needs a value: --{flag.name}={flag.kind.placeholder}")
    return value
