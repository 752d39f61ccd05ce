"""The queries of the journal, one module for each subject."""
