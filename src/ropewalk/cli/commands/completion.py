"""Print a script that completes commands and options in your shell.

example:
  ropewalk completion bash > ~/.local/share/bash-completion/completions/ropewalk
  ropewalk completion zsh > ~/.zfunc/_ropewalk
"""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "shell", type=str.lower, choices=("bash", "zsh", "fish", "tcsh", "powershell")
    )


def run(args: Namespace) -> None:
    import shtab

    from ropewalk import cli

    whole = ArgumentParser(prog="ropewalk")
    commands = whole.add_subparsers()
    for name in cli.names():
        module = cli.command(name)
        summary = str(module.__doc__).partition("\n")[0]
        module.add_arguments(commands.add_parser(name, help=summary))
    print(shtab.complete(whole, args.shell))
