"""The reads, edits and searches that a command line makes."""

import re
from itertools import islice

from ropewalk.actions.output import reads
from ropewalk.actions.patch import patch_actions
from ropewalk.actions.paths import resolved
from ropewalk.actions.words import Command, pipelines
from ropewalk.events import Action

_WORTH_PARSING = (
    r"(?:^|[;&(\n])\s{0,20}(?:sudo |git |then |do )?"
    r"(?:cat|head|tail|sed|nl|rm|mv|cp|touch|rg|grep|apply_?patch|perl|Get-Content)\b"
    r"|\btee\b|(?<!2)>(?![&=]| ?/dev/)"
)
_PREFIXES = ("sudo", "then", "do", "else", "{", "command", "time")
_SILENT = ("cd", "(", ")", "}", "set", "export", "true", "mkdir")
_VIEWERS = ("cat", "nl", "head", "tail", "sed", "Get-Content")
# The options of each program that take the next word as their value.
_VALUED = {
    "head": "-n -c",
    "tail": "-n -c",
    "sed": "-e -f",
    "perl": "-e -pe",
    "nl": "-b -w -s -v -n",
    "Get-Content": "-Encoding -TotalCount -Tail",
    "grep": "-A -B -C -m -e -f --include --exclude --exclude-dir",
    "rg": "-A -B -C -m -e -f -g -t -T --glob --type --max-count --context",
}


def shell_actions(line: str, cwd: str, output: str, failed: bool) -> list[Action]:
    """The command itself, and then what it did to files."""
    found = [Action("shell", command=line, failed=failed)]
    if not re.search(_WORTH_PARSING, line):
        return found
    parsed = pipelines(line)
    outer_folders = []
    for pipeline, own_output in zip(parsed, _shares(parsed, output), strict=True):
        name, _, operands = _parts(pipeline[0])
        if name == "(":
            outer_folders.append(cwd)
        elif name == ")" and outer_folders:
            cwd = outer_folders.pop()
        elif name in ("cd", "pushd"):
            cwd = "".join(_files(operands[:1], cwd))
        else:
            numbered = any(map(_numbers_lines, pipeline))
            for action in _pipeline(pipeline, cwd):
                action = action._replace(failed=failed, via_shell=True)
                if action.verb != "read":
                    found.append(action)
                    continue
                one_file = len(operands) <= 1 + (name == "sed")
                known = one_file and (numbered or action.line or name == "tail")
                found += reads(action, own_output if known else "", numbered)
    return found


def _shares(parsed: list[list[Command]], output: str) -> list[str]:
    """Each pipeline's part of the output, or nothing where that is not certain."""
    if len(parsed) == 1 or not output:
        return [output] * len(parsed)
    sizes = list(map(_most_lines, parsed))
    if len(sizes) - sizes.count(0) == 1:
        return [output if size != 0 else "" for size in sizes]
    lines = output.removesuffix("\n").split("\n")
    if None in sizes or sum(filter(None, sizes)) != len(lines):
        return [""] * len(parsed)
    rest = iter(lines)
    return ["".join(f"{line}\n" for line in islice(rest, size)) for size in sizes]


def _most_lines(pipeline: list[Command]) -> int | None:
    """How many lines a pipeline prints at most, if its words tell."""
    name, options, operands = _parts(pipeline[-1])
    if name in _SILENT or pipeline[-1].target:
        return 0
    if name == "sed" and "-n" in options and operands:
        span = re.fullmatch(r"(\d{1,9}),(\d{1,9})p", operands[0])
        return max(1, int(span[2]) - int(span[1]) + 1) if span else None
    text = "".join(pipeline[-1].words[1:])
    if name in ("echo", "printf") and not re.search(r"[$`\n]", text):
        return text.count("\\n") + (name == "echo")
    return None


def _pipeline(pipeline: list[Command], cwd: str) -> list[Action]:
    first, last = pipeline[0], pipeline[-1]
    name, options, operands = _parts(first)
    found = []
    if name in ("apply_patch", "applypatch"):
        return patch_actions(first.stdin or "".join(operands), cwd)
    if name in ("sed", "perl") and any(
        re.match(r"-[A-Za-z0]{0,3}i|--in-place", o) for o in options
    ):
        operands = [word for word in operands if word]  # BSD sed takes an empty suffix.
        scripted = "-e" in options or "-pe" in options or "-f" in options
        found = [Action("edit", path) for path in _files(operands[not scripted :], cwd)]
    elif name in _VIEWERS and not last.target:
        found = _views(pipeline, cwd)
    elif name in ("grep", "rg") and (operands or "-e" in options) and "--files" not in options:
        pattern = options.get("-e") or "".join(operands[:1])
        places = _files(operands["-e" not in options :], cwd)
        found = [Action("search", places[0] if len(places) == 1 else "", pattern)]
    elif name == "rm" and "--cached" not in options:
        found = [Action("delete", path) for path in _files(operands, cwd)]
    elif name == "touch":
        found = [Action("create", path) for path in _files(operands, cwd)]
    elif name in ("mv", "cp") and len(paths := _files(operands, cwd)) == len(operands) == 2:
        into_folder = operands[1].endswith("/") or operands[1] in (".", "..")
        copy = resolved(paths[0].rpartition("/")[2], paths[1]) if into_folder else paths[1]
        found = [Action("delete", paths[0])] * (name == "mv") + [Action("create", copy)]
    return found + _writes(pipeline, cwd)


def _writes(pipeline: list[Command], cwd: str) -> list[Action]:
    name, options, operands = _parts(pipeline[0])
    text = pipeline[0].stdin if name in ("cat", "tee") else ""
    if name == "echo" and not options:
        text = " ".join(operands) + "\n"
    found = []
    for place, command in enumerate(pipeline):
        name, options, operands = _parts(command)
        if place and name != "tee":
            text = ""
        targets = [(command.target, command.appends)]
        if name == "tee":
            targets += [(target, "-a" in options) for target in operands]
        for target, appends in targets:
            for path in _files([target], cwd):
                whole = bool(text) and not appends
                found.append(Action("edit" if appends else "create", path, text=text, whole=whole))
    return found


def _views(pipeline: list[Command], cwd: str) -> list[Action]:
    """Reads whose `line` is 0 unless the output is one unchanged stretch of the file."""
    line, whole = 1, True
    for command in pipeline:
        name, options, operands = _parts(command)
        whole = whole and name in ("cat", "nl", "Get-Content") and options.keys() <= {"-n", "-ba"}
        start = None
        if name == "sed" and "-n" in options:
            start = re.fullmatch(
                r"(\d{1,9})(?:,[+\d$]+)?p", options.get("-e") or "".join(operands[:1])
            )
        elif name == "tail":
            start = re.fullmatch(r"\+(\d{1,9})", options.get("-n", ""))
        if start and line:
            line += int(start[1]) - 1
        elif not whole and name != "head":
            line = 0
    name, options, operands = _parts(pipeline[0])
    names = operands[name == "sed" and "-e" not in options :]
    filtered = any(_parts(command)[0] not in _VIEWERS for command in pipeline)
    if filtered and name == "tail":
        return []
    return [Action("read", path, line=line, whole=whole) for path in _files(names, cwd)]


def _numbers_lines(command: Command) -> bool:
    name, options, _ = _parts(command)
    return name == "nl" or (name == "cat" and "-n" in options)


def _parts(command: Command) -> tuple[str, dict[str, str], list[str]]:
    """The program's name, its options with their values, and its other words."""
    words = iter(command.words)
    name = next((word for word in words if word not in _PREFIXES and "=" not in word), "")
    if name == "git":
        name = next(words, "")
        name = name if name in ("rm", "mv", "grep") else "git"
    valued = _VALUED.get(name, "").split()
    options: dict[str, str] = {}
    operands: list[str] = []
    for word in words:
        if word == "--":
            operands += words
        elif word.startswith("-"):
            options[word] = next(words, "") if word in valued else ""
        else:
            operands.append(word)
    return name, options, operands


def _files(words: list[str], cwd: str) -> list[str]:
    """The words that name one file whatever the shell's state, as paths."""
    return [
        resolved(word, cwd) for word in words if word and not re.search(r"[$`*?{\n]|^/dev/", word)
    ]
