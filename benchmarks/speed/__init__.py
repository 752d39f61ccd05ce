"""The parts of the table of speeds in docs/performance.md."""
