"""An observer that routes tasks and watches the peers. It runs no command and needs no model."""
