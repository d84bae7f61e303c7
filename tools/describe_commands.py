"""Writes the man page and the shell completions from a binary's --help, so that none goes stale.

Usage: describe_commands.py BINARY VERSION FOLDER
"""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A flag or operand whose placeholder has one of these words completes to file names.
PATH_WORDS = re.compile(r"\b(FILE|DIR|PATH|FOLDER|ARCHIVE)\b")
FLAG_LINE = re.compile(r"  (?:-(\w), |    )--([\w-]+)(?: (\S+))?  +(.+)")

FILES = {
    "/etc/orlop/config.yaml, /etc/orlop/config.d/": "Optional settings.",
    "/var/lib/orlop": "The store: all volumes and snapshots. Removing the package keeps it.",
    "/run/orlop/orlop.sock": "Where the commands reach the daemon.",
}


@dataclass
class Flag:
    letter: str | None
    name: str
    value: str | None
    help: str

    @property
    def spellings(self) -> list[str]:
        return ([f"-{self.letter}"] if self.letter else []) + [f"--{self.name}"]

    @property
    def takes_path(self) -> bool:
        return bool(PATH_WORDS.search(self.value or ""))


@dataclass
class Command:
    name: str
    summary: str
    arguments: str
    description: str
    flags: list[Flag]

    @property
    def takes_path(self) -> bool:
        return bool(PATH_WORDS.search(self.arguments))


def match(pattern: str | re.Pattern[str], text: str) -> tuple[str, ...]:
    found = re.fullmatch(pattern, text)
    if not found:
        sys.exit(f"{sys.argv[0]}: --help has changed its form; cannot read this:\n{text}")
    return found.groups()


def help_of(binary: str, *words: str) -> str:
    return subprocess.check_output([binary, *words, "--help"], text=True)


def read_command(binary: str, line: str) -> Command:
    name, summary = match(r"  (\S+(?: \S+)?)  +(.+)", line)
    arguments, description, flags = match(rf"(?s)Usage: orlop {name} (.*?)\n\n(.*)\nFlags:\n(.*)",
                                          help_of(binary, *name.split()))
    return Command(name, summary, arguments, description.strip("\n"),
                   [Flag(*match(FLAG_LINE, flag)) for flag in flags.splitlines()])


def next_words(commands: list[Command]) -> dict[str, dict[str, str]]:
    """The words that may follow "" and each group such as "volume", with their summaries."""
    result: dict[str, dict[str, str]] = {"": {}}
    for command in commands:
        group, _, word = command.name.rpartition(" ")
        result.setdefault(group, {})[word] = command.summary
        if group:
            result[""][group] = ", ".join(result[group])
    return result


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def man_page(tagline: str, exit_status: str, commands: list[Command], version: str) -> list[str]:
    lines = [f'.TH ORLOP 1 "" "Orlop {version}"', ".nh", ".ad l",
             ".SH NAME", rf"orlop \- {roff(tagline)}",
             ".SH SYNOPSIS", r"\fBorlop\fR \fICOMMAND\fR [\fIFLAGS\fR]", ".SH COMMANDS"]
    for command in commands:
        lines += [".TP 22", rf"\fB{roff(command.name)}\fR", roff(command.summary)]
    lines.append(".SH DESCRIPTION")
    for command in commands:
        lines += [f".SS orlop {roff(command.name)} {roff(command.arguments)}",
                  roff(command.description).replace("\n\n", "\n.PP\n")]
        for flag in command.flags:
            value = rf" \fI{roff(flag.value)}\fR" if flag.value else ""
            lines += [".TP", rf"\fB{roff(', '.join(flag.spellings))}\fR{value}", roff(flag.help)]
    lines += [".SH EXIT STATUS", roff(exit_status), ".SH FILES"]
    for path, meaning in FILES.items():
        lines += [".TP", rf"\fI{roff(path)}\fR", roff(meaning)]
    return lines


def bash_completion(commands: list[Command]) -> list[str]:
    def words(items: list[str]) -> str:
        return shlex.quote(" ".join(items))

    groups = next_words(commands)
    lines = ["_orlop() {",
             "    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}",
             "    local words='' path_flags='' value_flags='' paths=''",
             '    case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in']
    for group, following in groups.items():
        lines.append(f"    '{group} ') words={words(list(following))} ;;")
    for command in commands:
        def flags(chosen: list[Flag]) -> str:
            return words([spelling for flag in chosen for spelling in flag.spellings])

        lines += [f"    '{command.name} '*)",
                  f"        words={words([f'--{flag.name}' for flag in command.flags])}",
                  f"        path_flags={flags([f for f in command.flags if f.takes_path])}",
                  f"        value_flags={flags([f for f in command.flags if f.value])}",
                  f"        paths={'yes' if command.takes_path else ''} ;;"]
    return lines + ["""\
    esac
    COMPREPLY=()
    # bash splits --flag=value into three words.
    if [[ $word == = ]]; then
        word=''
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if [[ " $value_flags " == *" $before "* ]]; then
        [[ " $path_flags " != *" $before "* ]] || compopt -o default
    elif [[ $paths && $word != -* ]]; then
        compopt -o default
    else
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    fi
}
complete -F _orlop orlop"""]


def fish_completion(commands: list[Command]) -> list[str]:
    def quoted(text: str) -> str:
        return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"

    def when(pattern: str) -> str:
        return f"complete -c orlop -n \"__orlop_after '{pattern}'\""

    lines = ["function __orlop_after",
             "    set -l words (commandline -opc)",
             '    string match -q -- $argv[1] "$words[2..-1] "',
             "end",
             "complete -c orlop -f"]
    for group, following in next_words(commands).items():
        lines += [f"{when(f'{group} ')} -a {word} -d {quoted(summary)}"
                  for word, summary in following.items()]
    for command in commands:
        start = when(f"{command.name} *")
        if command.takes_path:
            lines.append(f"{start} -F")
        for flag in command.flags:
            letter = f" -s {flag.letter}" if flag.letter else ""
            value = " -rF" if flag.takes_path else " -x" if flag.value else ""
            lines.append(f"{start} -l {flag.name}{letter}{value} -d {quoted(flag.help)}")
    return lines


def main(binary: str, version: str, folder: str) -> None:
    tagline, listing, exit_status = match(
        r"(?s)Orlop is (.*?)\.\n.*?Commands:\n(.*?)\n\n.*Exit status: (.*)\n", help_of(binary))
    commands = [read_command(binary, line) for line in listing.splitlines()]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, lines in {"orlop.1": man_page(tagline, exit_status, commands, version),
                        "orlop.bash": bash_completion(commands),
                        "orlop.fish": fish_completion(commands)}.items():
        Path(folder, name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
