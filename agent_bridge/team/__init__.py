"""`agent-bridge.toml`: a project's agents, gateways and coordinator in one file, which only `up` applies.

`file` reads and checks it. Each `Part` compares one of its tables with what the project runs, and makes that so: there
is a module for `agent_part`, `service_part` and `coordinator_part`. `project` puts them in order, and `export` goes the
other way. What was applied is kept in the user's data folder, so the daemon never reads the file.
"""
