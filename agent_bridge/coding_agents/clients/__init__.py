"""One module for each coding agent, with its row of the table as `CLIENT`."""
