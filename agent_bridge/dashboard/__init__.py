"""The local page on which a person watches the agents and decides.

`control` starts and stops its process, which is `daemon`. That serves `app`, the routes, behind `auth`. `live` pushes
the bridge's `state` to the open pages, and they then ask for what has changed. The other modules each turn one kind of
record into JSON for the scripts in `static`.
"""
