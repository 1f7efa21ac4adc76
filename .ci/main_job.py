"""What a new user does first, with the `ropewalk` that is installed beside this Python."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from made_up import Transcript


def ropewalk(*words):
    command = [Path(sys.executable).with_name("ropewalk"), *words]
    return subprocess.check_output(command, encoding="utf-8")


assert "tokens became" in ropewalk("demo")
session = Transcript(Path.home() / ".claude" / "projects" / "shop").prompt("Fix the zebrafish feed")
for number in range(60):
    output = "".join(f"feed_{number}_{line} is stale\n" for line in range(60))
    session.call("Bash", output, command=f"check {number}")
(hit,) = json.loads(ropewalk("search", "zebrafsh", "--json"))
assert hit["session"] == session.session
request = ropewalk("compress", session.session, "--budget", "2000")
assert "Fix the zebrafish feed" in request
assert len(request) < session.path.stat().st_size / 10
assert "def ropewalk" in ropewalk("read", __file__, "--about", "ropewalk", "--budget", "100")
print("the main job works")
