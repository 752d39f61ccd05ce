"""The MCP server. Its tools' schemas sit in the model's context on every turn, so every character counts."""
