"""Made-up Claude Code histories of extreme shapes."""

import uuid

from made_up import Transcript
from proxy_rig import made_up_output


def one_long(home, megabytes, cwd=None):
    """One session of this size."""
    log = Transcript(home / ".claude" / "projects" / "shop", cwd=cwd or home)
    for number in range(20):
        log.prompt("Go on.").call("Bash", made_up_output(number, 20_000), command="make TURN")
        log.reply("Done.")
    turns = log.path.read_text()
    with log.path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            own = str(file.tell())
            spelt = turns.replace("TURN", own).replace("toolu_", f"toolu_{own}")
            file.write(spelt.replace('"uuid": "', f'"uuid": "{own}').replace("msg_", f"msg_{own}"))
    return log


def many_short(home, count):
    """So many sessions of one turn, in the projects p0 to p199."""
    log = Transcript(home, cwd="/FOLDER").prompt("Fix the cart TURN")
    text = log.call("Bash", made_up_output(0, 1500), command="make").reply("Done").path.read_text()
    for number in range(count):
        folder, session = home / ".claude" / "projects" / f"p{number % 200}", str(uuid.uuid4())
        folder.mkdir(parents=True, exist_ok=True)
        own = text.replace("TURN", f"n{number}").replace("FOLDER", folder.name)
        (folder / f"{session}.jsonl").write_text(own.replace(log.session, session))
