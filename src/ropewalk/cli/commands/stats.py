"""Show what was used and saved, in tokens and money.

example:
  ropewalk stats --since 30d
  ropewalk stats --project . --json
"""

from argparse import ArgumentParser, Namespace
from typing import Any

from ropewalk.archive import span
from ropewalk.cli.arguments import add_listing, add_scope
from ropewalk.cli.figures import bar, count, heading, print_columns
from ropewalk.cli.opening import fresh_archive
from ropewalk.cli.terminal import day, iso, print_json, styled, warn

_ROWS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_scope(parser)
    parser.add_argument("--session", metavar="S", help="one session's id")
    add_listing(parser, None)


def run(args: Namespace) -> None:
    from ropewalk.stats.spending import GROUPS, stats

    archive = fresh_archive()
    since, until = span(args.since, args.until)
    chosen = {name: getattr(args, name) for name in ("client", "branch", "session")}
    found = stats(
        archive.store, archive.project_id(args.project), since=since, until=until, **chosen
    )
    limit = args.limit or (None if args.json else _ROWS)
    lengths = {name: len(rows) for name, rows in found.items() if isinstance(rows, list)}
    for name in lengths if limit else ():
        found[name] = found[name][-(limit or 0) :] if name == "by_day" else found[name][:limit]
    if args.json:
        cuts = [cut | {"time": iso(cut["time"])} for cut in found["compressions"]]
        print_json(found | {"compressions": cuts})
    elif found["total"]["replies"] or found["compressions"]:
        _print_total(found["total"])
        for group in GROUPS:
            _print_group(group, found[f"by_{group}"], lengths[f"by_{group}"])
        _print_savings(found, lengths["compressions"])
    else:
        warn("no usage is recorded here; `ropewalk index PATH` adds transcripts")


def _print_total(total: dict[str, Any]) -> None:
    replies = f"{total['replies']:,} {'reply' if total['replies'] == 1 else 'replies'}"
    print(styled(f"{_cost(total)} at list prices, for {_short(total['tokens'])} tokens", "bold"))
    sessions = count(total["sessions"], "session")
    print(f"{replies} in {sessions}; {total['cache_hit_rate']:.0%} of input came from the cache.")
    if total["unpriced"]:
        print(styled(f"+ leaves out {total['unpriced']:,} with no price; see proxy.prices.", "dim"))


def _print_group(group: str, rows: list[dict[str, Any]], length: int) -> None:
    if not rows:
        return
    heading(f"By {group}" + f" ({len(rows)} of {length:,})" * (len(rows) < length))
    measure = "cost" if any(row["cost"] for row in rows) else "tokens"
    most = max(row[measure] for row in rows)
    print_columns(
        "<>>>>>>><",
        (
            (
                row[group][-30:] or "unknown",
                f"{row['replies']:,}",
                *(_short(row[kind]) for kind in ("input", "output", "cache_read", "cache_write")),
                f"{row['cache_hit_rate']:.0%}",
                _cost(row),
                bar(row[measure], most, 12),
            )
            for row in rows
        ),
        ("", "replies", "input", "output", "cache read", "written", "hits", "cost", ""),
    )


def _print_savings(found: dict[str, Any], length: int) -> None:
    from ropewalk.stats.savings import Savings

    cuts, own = found["compressions"], found["model_calls"]
    heading("Compression" + f" ({len(cuts)} of {length:,})" * (len(cuts) < length))
    if cuts:
        print_columns(
            "<<<>>>>",
            (
                (
                    *(day(cut["time"]), cut["session"][:8], cut["level"]),
                    *(f"{cut[name]:,}" for name in ("before", "after", "kept", "dropped")),
                )
                for cut in cuts
            ),
            ("when", "session", "level", "before", "after", "kept", "dropped"),
        )
    for name, shadow in (("savings", False), ("shadow_savings", True)):
        if found[name]["requests"]:
            print(f"  {Savings(**found[name]).describe(shadow)}")
    if not cuts and not found["savings"]["requests"]:
        print("  Nothing was compressed yet. `ropewalk run claude` starts a client with it on.")
    if own["replies"]:
        calls = count(own["replies"], "call")
        print(f"  ropewalk's own model: {calls}, {_short(own['tokens'])} tokens, {_cost(own)}")
    if own["replies"] or found["savings"]["requests"]:
        print(f"  Net savings: {styled(_dollars(found['net_saved']), 'bold')}")


def _cost(row: dict[str, Any]) -> str:
    if row["unpriced"] == row["replies"]:
        return "$?"
    return _dollars(row["cost"]) + "+" * bool(row["unpriced"])


def _dollars(amount: float) -> str:
    return f"{'-' * (amount <= -0.005)}${abs(amount):,.2f}"


def _short(tokens: int) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if tokens >= size * 0.99995:
            return f"{tokens / size:.1f}{unit}"
    return str(tokens)
