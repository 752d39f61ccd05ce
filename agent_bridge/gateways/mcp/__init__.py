"""The MCP server. Its tools' schemas sit in the model's context on every turn, so every character counts.

`mail.py`, `agents.py`, `hub.py`, `memory.py` and `tasks.py` have the tools. `toolbox.py` picks and runs them,
`dispatcher.py` gives each call a thread, and `server.py` puts that on stdio or HTTP.
"""
