"""The `planact` command. Results go to stdout, and all else to stderr."""


def main() -> None:
    from planact.cli.app import app

    app(prog_name="planact")
