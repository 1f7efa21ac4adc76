"""How a person types a workflow command in each client, and how its model then delegates."""


def typed(client, command, arguments):
    """The client's arguments."""
    if client == "opencode":
        return ["--command", f"ropewalk-{command}", arguments]
    return [f"{'$ropewalk-' if client == 'codex' else '/ropewalk:'}{command} {arguments}"]


def agent_of(client, command):
    return f"ropewalk{':' if client == 'claude' else '-'}{command}"


def script(client, command, task):
    """The mock API's script."""
    made = {"replies": [{"tool_calls": [call]} for call in _calls(client, command, task)]}
    if client == "codex":  # Its sub-agent reads its instructions from a file.
        cat = f"cat ~/.codex/skills/ropewalk-{command}/agent.md"
        read = {
            "name": "exec",
            "input": f"text((await tools.exec_command({{cmd: '{cat}'}})).output)",
        }
        made["rules"] = [{"when": "NEW_TASK", "tool_calls": [read]}]
    return made


def _calls(client, command, task):
    agent = agent_of(client, command)
    if client == "codex":
        spawn = {"task_name": command, "message": task, "fork_turns": "none"}
        made = {"spawn_agent": spawn, "wait_agent": {"timeout_ms": 10_000}}
        return [{"name": name, "input": made[name], "namespace": "collaboration"} for name in made]
    if client == "gemini":
        return [{"name": "invoke_agent", "input": {"agent_name": agent, "prompt": task}}]
    given = {"subagent_type": agent, "description": command, "prompt": task}
    if client == "claude":
        return [{"name": "Agent", "input": given | {"run_in_background": False}}]
    return [{"name": "task", "input": given}]
