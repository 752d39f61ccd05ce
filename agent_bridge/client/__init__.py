"""One peer's side: its journal, the courier that fills it and the listener that hands it over."""
