"""All SQL on the tables that the board and the coordinator keep in a peer's journal."""

from .coordinator import CoordinatorStore, KeywordMatch, Probe, StoredFinding
from .event_log import Unsent
from .tasks import Store, TaskFilter

__all__ = ["CoordinatorStore", "KeywordMatch", "Probe", "Store", "StoredFinding", "TaskFilter", "Unsent"]
