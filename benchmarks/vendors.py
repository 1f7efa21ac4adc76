"""Compares redaction's coverage with gitleaks' rules: `python -m benchmarks.vendors gitleaks.toml`.

For each rule, keys are made up from its own pattern and sent through the redactor as a prompt.
"""

import argparse
import random
import re
import string
import tomllib
import warnings
from collections import Counter
from pathlib import Path
from re import _parser  # The standard library has no public way to take a pattern apart.

from ropewalk.events import Event
from ropewalk.ingest.redaction import Redactor

SAMPLES = 20
PRINTABLE = string.ascii_letters + string.digits + string.punctuation + " "
BY_NAME = "[\\w.-]{0,50}?"  # How a rule starts that needs a vendor's name before the value.
# Rules for what is not secret, and for syntax, which made-up noise does not imitate.
PUBLIC = r"client-id|access-id|api-id|pub-|public-|browser-"
SYNTAX = ("curl-", "generic-", "kubernetes-", "nuget-", "private-key", "hashicorp-tf-password")


def made_up(tree, rng, flags):
    """Return a text that a parsed pattern matches, and its groups."""
    text, groups = "", []
    for operation, argument in tree:
        name, inner = str(operation), None
        if name == "LITERAL":
            text += chr(argument)
        elif name in ("IN", "ANY", "NOT_LITERAL"):
            one = _parser.SubPattern(tree.state, [(operation, argument)])
            text += rng.choice([*filter(re._compiler.compile(one, flags).match, PRINTABLE)] or [""])
        elif name == "BRANCH":
            inner = [rng.choice(argument[1])]
        elif name == "SUBPATTERN":
            inner = [argument[3]]
        elif name.endswith("_REPEAT"):
            least, most, body = argument
            is_open = most == _parser.MAXREPEAT
            inner = [body] * (least + 24 * bool(least) if is_open else rng.randint(least, most))
        for part in inner or ():
            piece, own = made_up(part, rng, flags)
            text += piece
            groups += [piece] * (name == "SUBPATTERN" and bool(argument[0])) + own
    return text, groups


def is_removed(rule, rng):
    source = rule["regex"].replace("(?i)", "").replace("[[:alnum:]]", "[A-Za-z0-9]")
    flags = re.IGNORECASE if "(?i" in rule["regex"] else 0
    text, groups = made_up(_parser.parse(source.replace("\\z", "\\Z")), rng, flags)
    key = max(groups, key=len, default="")
    key = key if len(key) >= 8 else text.strip()
    if BY_NAME in source:
        text = f"{rule['id'].upper().replace('-', '_')}={key}"
    # So long that only a vendor's shape or the name can tell, and not the rule for random words.
    padded = f"see {text.strip()} here" + " and so on" * 1000
    gone = [
        key[len(key) // 3 : -2]
        not in Redactor().redact_events([Event("prompt", "1", said)])[0].text
        for said in (padded, padded[: len(text) + 9])
    ]
    return "anywhere" if gone[0] else "in a short text" if gone[1] else "not"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", type=Path, nargs="?", help="gitleaks' config/gitleaks.toml")
    if not (path := parser.parse_args().rules):
        print("Skipped: give the path of gitleaks.toml.")
        return
    warnings.simplefilter("ignore", FutureWarning)
    results: dict[tuple[str, str], list[str]] = {}
    for rule in tomllib.loads(path.read_text("utf-8-sig"))["rules"]:
        if "regex" not in rule or rule["id"].startswith(SYNTAX) or re.search(PUBLIC, rule["id"]):
            group = "left out", "public values, files and syntax"
        else:
            rng = random.Random(rule["id"])
            count = Counter(is_removed(rule, rng) for _ in range(SAMPLES))
            where = "anywhere" if count["anywhere"] >= 0.9 * SAMPLES else "in a short text"
            where = "not always" if count["not"] > 0.1 * SAMPLES else where
            group = "by name" if BY_NAME in rule["regex"] else "by shape", f"removed {where}"
        results.setdefault(group, []).append(rule["id"])
    for (how, result), ids in sorted(results.items()):
        listed = "" if result == "removed anywhere" else f": {' '.join(ids)}"
        print(f"{how}, {result}: {len(ids)}{listed}")


if __name__ == "__main__":
    main()
