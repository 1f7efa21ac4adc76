"""The reads, edits and searches that a command line makes."""

import re
from itertools import islice, pairwise
from typing import NamedTuple

from ropewalk.actions.output import reads
from ropewalk.actions.patch import patch_actions
from ropewalk.actions.paths import resolved
from ropewalk.actions.words import Command, pipelines
from ropewalk.events import Action

# Most lines have neither of these, and are not parsed.
_REDIRECT = r">(?<!2>)(?![&=]| ?/dev/)"
_PROGRAM = (
    r"[ ;&(\n/|](?:cat|head|tail|sed|nl|rm|mv|cp|touch|rg|grep|apply_?patch|perl|tee|Get-Content)\b"
    r"(?<!\| head)(?<!\| tail)(?<!\| grep)"
)
_INNER_SHELL = r"""(?s)\s*(?:\S*/)?(?:ba|z)?sh -l?c (?=["'])"""
_SILENT = ("cd", "(", ")", "}", "set", "export", "true", "mkdir")
_VIEWERS = ("cat", "nl", "head", "tail", "sed", "Get-Content")
# The options of each program that take the next word as their value.
_VALUED = {
    "head": "-n -c",
    "tail": "-n -c",
    "sed": "-e -f",
    "perl": "-e -pe",
    "nl": "-b -w -s -v -n",
    "touch": "-d -r -t",
    "mv": "-t",
    "cp": "-t",
    "Get-Content": "-Encoding -TotalCount -Tail",
    "grep": "-A -B -C -m -e -f --include --exclude --exclude-dir",
    "rg": "-A -B -C -m -e -f -g -t -T --glob --type --max-count --context",
}


class _Run(NamedTuple):
    """A command, with its words sorted out."""

    name: str
    options: dict[str, str]
    operands: list[str]
    command: Command


def shell_actions(line: str, cwd: str, output: str, failed: bool) -> list[Action]:
    """The command itself, and then what it did to files."""
    found = [Action("shell", command=line, failed=failed)]
    if re.match(_INNER_SHELL, line) and len(outer := pipelines(line)) == 1:
        line = "".join(outer[0][0].words[2:3])
    if not (re.search(_REDIRECT, line) or re.search(_PROGRAM, f" {line}")):
        return found
    parsed = [list(map(_sorted_out, pipeline)) for pipeline in pipelines(line)]
    outer_folders = []
    for pipeline, own_output in zip(parsed, _shares(parsed, output), strict=True):
        name, _, operands, _ = pipeline[0]
        if name in ("(", "pushd"):
            outer_folders.append(cwd)
        if name in ("cd", "pushd"):
            cwd = "".join(_files(operands[:1], cwd))
        elif name in (")", "popd"):
            cwd = outer_folders.pop() if outer_folders else cwd
        else:
            done = _views(pipeline, cwd, own_output, failed) or _changes(pipeline[0], cwd)
            done += _writes(pipeline, cwd)
            found += [action._replace(failed=failed, via_shell=True) for action in done]
    return found


def _sorted_out(command: Command) -> _Run:
    words = iter(command.program())
    name = next(words, "")
    if name == "git":
        name = next(words, "")
        name = name if name in ("rm", "mv", "grep") else "git"
    valued = _VALUED.get(name, "").split()
    run = _Run(name, {}, [], command)
    for word in words:
        if word == "--":
            run.operands.extend(words)
        elif word.startswith("-"):
            run.options[word] = next(words, "") if word in valued else ""
        else:
            run.operands.append(word)
    return run


def _shares(parsed: list[list[_Run]], output: str) -> list[str]:
    """Each pipeline's part of the output, or nothing where that is not certain."""
    if len(parsed) == 1 or not output:
        return [output] * len(parsed)
    sizes = [_most_lines(pipeline[-1]) for pipeline in parsed]
    if len(sizes) - sizes.count(0) == 1:
        return [output if size != 0 else "" for size in sizes]
    lines = output.removesuffix("\n").split("\n")
    if None in sizes or sum(filter(None, sizes)) != len(lines):
        return [""] * len(parsed)
    rest = iter(lines)
    return ["".join(f"{line}\n" for line in islice(rest, size)) for size in sizes]


def _most_lines(run: _Run) -> int | None:
    """How many lines it prints at most, if its words tell."""
    if run.name in _SILENT or run.command.target:
        return 0
    if run.name == "sed" and "-n" in run.options and run.operands:
        span = re.fullmatch(r"(\d{1,9}),(\d{1,9})p", run.operands[0])
        return max(1, int(span[2]) - int(span[1]) + 1) if span else None
    text = "".join(run.command.words[1:])
    if run.name in ("echo", "printf") and not re.search(r"[$`\n]", text):
        return text.count("\\n") + (run.name == "echo")
    return None


def _views(pipeline: list[_Run], cwd: str, output: str, failed: bool) -> list[Action]:
    """The files that a pipeline prints, with their text where the output is certain to be it."""
    first = pipeline[0]
    if first.name not in _VIEWERS or pipeline[-1].command.target or _is_in_place(first):
        return []
    if first.name == "tail" and any(run.name not in _VIEWERS for run in pipeline):
        return []
    names = first.operands[first.name == "sed" and "-e" not in first.options :]
    line, whole = _stretch(pipeline)
    numbered = any(r.name == "nl" or (r.name == "cat" and "-n" in r.options) for r in pipeline)
    known = len(names) == 1 and (numbered or line or first.name == "tail")
    found = []
    for path in _files(names, cwd):
        read = Action("read", path, line=line, whole=whole, failed=failed)
        found += reads(read, output if known else "", numbered)
    return found


def _stretch(pipeline: list[_Run]) -> tuple[int, bool]:
    """The first line shown, 0 unless they are one unchanged stretch; and whether all are."""
    line, whole = 1, True
    for name, options, operands, _ in pipeline:
        whole = whole and name in ("cat", "nl", "Get-Content") and options.keys() <= {"-n", "-ba"}
        start = None
        if name == "sed" and options.keys() & {"-n", "-ne"}:
            script = options.get("-e") or "".join(operands[:1])
            start = re.fullmatch(r"(\d{1,9})(?:,[+\d$]+)?p", script)
        elif name == "tail":
            start = re.fullmatch(r"\+(\d{1,9})", options.get("-n", ""))
        if start and line:
            line += int(start[1]) - 1
        elif not whole and name != "head":
            line = 0
    return line, whole


def _changes(run: _Run, cwd: str) -> list[Action]:
    """What a program does to the files that it is given, a search of them included."""
    name, options, operands, command = run
    if "git" in command.words and name in command.words:
        before = command.words[: command.words.index(name)]
        cwd = "".join(_files([dict(pairwise(before)).get("-C", "")], cwd)) or cwd
    if name in ("apply_patch", "applypatch"):
        return patch_actions(command.stdin or "".join(operands), cwd)
    if _is_in_place(run):
        operands = [word for word in operands if word]  # BSD sed takes an empty suffix.
        scripted = options.keys() & {"-e", "-pe", "-f"}
        return [Action("edit", path) for path in _files(operands[not scripted :], cwd)]
    if name in ("grep", "rg") and (operands or "-e" in options) and "--files" not in options:
        places = _files(operands["-e" not in options :], cwd)
        pattern = options.get("-e") or "".join(operands[:1])
        return [Action("search", places[0] if len(places) == 1 else "", pattern)]
    if name == "rm" and "--cached" not in options:
        return [Action("delete", path) for path in _files(operands, cwd)]
    if name == "touch":
        return [Action("create", path) for path in _files(operands, cwd)]
    if name in ("mv", "cp"):
        return _copies(run, cwd)
    return []


def _is_in_place(run: _Run) -> bool:
    flag = r"-[A-Za-z0]{0,3}i|--in-place"
    return run.name in ("sed", "perl") and any(re.match(flag, option) for option in run.options)


def _copies(run: _Run, cwd: str) -> list[Action]:
    words = run.operands + ([run.options["-t"] + "/"] if "-t" in run.options else [])
    paths = _files(words, cwd)
    if len(paths) < 2 or len(paths) < len(words):
        return []
    *sources, target = paths
    into_folder = len(sources) > 1 or words[-1].endswith("/") or words[-1] in (".", "..")
    found = [Action("delete", path) for path in sources if run.name == "mv"]
    for path in sources:
        copy = resolved(path.rpartition("/")[2], target) if into_folder else target
        found.append(Action("create", copy))
    return found


def _writes(pipeline: list[_Run], cwd: str) -> list[Action]:
    """The files that output is sent to, with their text if the line spells it out."""
    first = pipeline[0]
    text = first.command.stdin if first.name in ("cat", "tee") else ""
    if first.name == "echo" and not first.options:
        text = " ".join(first.operands) + "\n"
        text = "" if "$" in text or "`" in text else text
    found = []
    for run in pipeline:
        if run is not first and run.name != "tee":
            text = ""
        targets = [(run.command.target, run.command.appends)] if run.command.target else []
        if run.name == "tee":
            targets += [(target, "-a" in run.options) for target in run.operands]
        for target, appends in targets:
            for path in _files([target], cwd):
                whole = bool(text) and not appends
                found.append(Action("edit" if appends else "create", path, text=text, whole=whole))
    return found


def _files(words: list[str], cwd: str) -> list[str]:
    """The words that name one file whatever the shell's state, as paths."""
    no_file = r"[$`*?{\n]|^/dev/|(?i:^nul$)"
    return [resolved(word, cwd) for word in words if word and not re.search(no_file, word)]
