"""What `mcp --http` and `serve` print once they take requests."""

from .output import Output, command_line


def announce(output: Output, url: str, token: str) -> None:
    output.show({"url": url, "token": token}, [command_line(url), f"Authorization: Bearer {token}"])
