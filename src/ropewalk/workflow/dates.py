"""Times in work files, which are UTC because the files are shared."""

import time
from datetime import UTC, datetime


def written(seconds: float) -> str:
    """A time to the minute."""
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def parsed(text: str | None) -> float:
    """The time in ours or an ISO spelling; 0 for anything else."""
    spelled = (text or "").upper().replace("/", "-").removesuffix("UTC").strip()
    try:
        moment = datetime.fromisoformat(spelled)
    except ValueError:
        return 0.0
    return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
