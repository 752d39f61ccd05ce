"""What the user gives a command: its environment and its files."""
