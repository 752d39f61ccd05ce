"""When a schedule is due. It is pure, but for the machine's time zone. Times are in milliseconds."""

from datetime import datetime

from cronsim import CronSim, CronSimError

from .rules import Schedule

_CRON_FIELDS = 5
_HOUR_MS = 3_600_000


def mistake_in(cron: str) -> str | None:
    """Return what is wrong with a cron expression, if anything is."""
    if len(cron.split()) != _CRON_FIELDS:
        return f"it does not have {_CRON_FIELDS} fields"
    try:
        first = next(CronSim(cron, datetime(2000, 1, 1)), None)
    except CronSimError as error:
        return str(error).lower()
    return None if first else "no date fits it"


def next_after(schedule: Schedule, moment: int) -> int | None:
    """Return the first due time after a moment. Those of `every` are whole multiples of it since 1970."""
    if schedule.every:
        return (moment // schedule.every + 1) * schedule.every
    times = map(_to_ms, CronSim(str(schedule.cron), _to_local(moment)))
    # Where the clocks change, the local order of two times is not always their real one.
    return next((due for due in times if due > moment), None)


def latest_until(schedule: Schedule, moment: int) -> int | None:
    """Return the last due time that is not after a moment."""
    if schedule.every:
        return moment // schedule.every * schedule.every
    # After the clocks have gone back, a time that has passed may be up to an hour ahead of them.
    times = map(_to_ms, CronSim(str(schedule.cron), _to_local(moment + _HOUR_MS + 1000), reverse=True))
    return next((due for due in times if due <= moment), None)


def _to_local(moment: int) -> datetime:
    return datetime.fromtimestamp(moment // 1000)


def _to_ms(local: datetime) -> int:
    # In the hour that comes twice, a time is due only the first time round.
    return round(local.replace(fold=0).timestamp() * 1000)
