"""A model of delivery for the Spin model checker, and the searches of it."""
