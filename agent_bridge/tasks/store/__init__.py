"""All SQL on the tables that the board and the coordinator keep in a peer's journal."""

from .coordinator import CoordinatorStore
from .tasks import Store, TaskFilter

__all__ = ["CoordinatorStore", "Store", "TaskFilter"]
