"""The team in `examples/team`, under load, kills and a failing model server."""
