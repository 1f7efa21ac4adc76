"""Stands in for `gh`, as far as ropewalk uses it: `fake_gh.py STATE.json ARGUMENTS...`.

The integration tests put the real `gh` through the same cases. In the state, `fail` maps "read"
or "write" to an error, or to "lost" for a write that works but whose answer never arrives.
"""

import json
import sys

URL = "https://github.com/dev/project"
ERRORS = {
    "offline": "error connecting to api.github.com",
    "limited": "GraphQL: API rate limit already exceeded for user ID 1.",
    "logged out": "HTTP 401: Bad credentials",
    "lost": "HTTP 502: Bad Gateway",
}


def shown(raw, kind):
    url = f"{URL}/{kind}/{raw['number']}"
    comments = [
        {"id": f"C_{raw['number']}_{at}", "url": f"{url}#issuecomment-{at}"}
        | comment
        | {"author": {"login": (login := comment.get("author", "dev"))}}
        | {"viewerDidAuthor": login == "dev"}
        for at, comment in enumerate(raw.get("comments", []), 1)
    ]
    defaults = {"title": "", "body": "", "state": "OPEN", "updatedAt": "2026-01-01T00:00:00Z"}
    labels = [{"name": name} for name in raw.get("labels", [])]
    owners = [{"login": login} for login in raw.get("assignees", [])]
    return (
        defaults | raw | {"url": url, "comments": comments, "labels": labels, "assignees": owners}
    )


def read(state, words, options):
    issues = [shown(raw, "issues") for raw in state["issues"]]
    pulls = [shown(raw, "pull") for raw in state["pulls"]]
    if words[0] == "api":
        return {"data": {"viewer": {"login": "dev"}}}
    for field in state.get("unknown_fields", []):
        if field in words[-1]:
            sys.exit(f'Unknown JSON field: "{field}"')
    if words[1] == "view":
        wanted = int(words[2].rpartition("/")[2])
        found = [one for one in issues + pulls if one["number"] == wanted]
        return found[0] if found else sys.exit("GraphQL: Could not resolve to an issue or pull")
    return [
        one
        for one in (issues if words[0] == "issue" else pulls)
        if (options.get("--state") == "all" or one["state"] == "OPEN")
        and options.get("--head") in (None, one.get("headRefName"))
        and options.get("--search", "").partition(" ")[0] in one["body"]
    ][: int(options.get("--limit", 30))]


def write(state, words, options):
    by_number = {str(raw["number"]): raw for raw in state["issues"]}
    if words[1] == "comment":
        comments = by_number[words[2]].setdefault("comments", [])
        comments.append({"body": sys.stdin.buffer.read().decode()})
        return f"{URL}/issues/{words[2]}#issuecomment-{len(comments)}"
    if words[1] == "create":
        number = len(state["issues"]) + len(state["pulls"]) + 1
        issue = {"number": number, "title": options["--title"], "body": sys.stdin.read()}
        state["issues"].append(issue)
        return f"{URL}/issues/{number}"
    if words[1] == "close":
        by_number[words[2]]["state"] = "CLOSED"
    else:
        _, number, at = options["--raw-field"].split("_")
        by_number[number]["comments"][int(at) - 1]["body"] = sys.stdin.buffer.read().decode()
    return ""


def main(path, *words):
    with open(path) as file:
        state = json.load(file)
    options = dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)
    writes = words[1] in ("comment", "create", "close") or "--field" in options
    failure = state["fail"].get("write" if writes else "read")
    if failure in (None, "lost"):
        print(write(state, words, options) if writes else json.dumps(read(state, words, options)))
    if writes:
        with open(path, "w") as file:
            json.dump(state, file)
    sys.exit(ERRORS.get(failure))


if __name__ == "__main__":
    main(*sys.argv[1:])
