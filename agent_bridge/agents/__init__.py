"""Persistent agents, which are peers with nobody at the keyboard, and the hub verbs that ask any peer."""
