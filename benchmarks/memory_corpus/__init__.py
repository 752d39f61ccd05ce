"""A thousand facts that a software team's agent might store, and queries for them. All are model-labelled.

The 300 in `written.txt` were written one by one. The other 700 come from 20 templates over 35 services, so each has
34 neighbours that differ only in the service and a value.
"""

import random
from pathlib import Path
from typing import NamedTuple

SERVICES = """checkout basket catalogue pricing inventory shipping returns invoicing payouts fraud identity profile
notifications newsletter search recommendations reviews media gateway storefront admin reporting ledger tax loyalty
coupons subscriptions warehouse tracking support translations scheduler audit geocoding exports""".split()  # noqa: SIM905
_TEAMS = ["platform", "growth", "payments", "fulfilment", "discovery", "trust", "data"]
_LANGUAGES = ["Go", "Python", "Kotlin", "TypeScript", "Rust", "Elixir"]
_STORES = ["PostgreSQL", "DynamoDB", "Redis", "MySQL", "ClickHouse", "S3"]
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Sunday"]
_FAULTS = [
    "the upstream call timed out",
    "a required field was missing",
    "the record was changed by someone else",
    "the tenant's quota is used up",
    "the configuration failed to load",
    "the caller lacks a scope",
]
_CAUSES = [
    "a bad configuration push",
    "an exhausted connection pool",
    "a runaway retry loop",
    "an expired credential",
    "a slow migration",
]
_WORK = ["upgrading the framework", "removing dead endpoints", "adding contract tests", "splitting the main table"]
_TEMPLATES = {
    "owner": "The {service} service is owned by the {team} team.",
    "port": "In staging, {service} listens on port {port}.",
    "language": "{Service} is written in {language}.",
    "store": "{Service} keeps its data in {store}.",
    "replicas": "Production runs {small} replicas of {service}.",
    "memory": "Each {service} pod is limited to {megabytes} MB of memory.",
    "timeout": "Calls from {service} to {other} time out after {milliseconds} ms.",
    "latency": "The p99 latency objective of {service} is {milliseconds} ms.",
    "error": "Error {code} from {service} means that {fault}.",
    "ticket": "Ticket {ticket} tracks {work} in {service}.",
    "outage": "The last {service} outage lasted {minutes} minutes and was caused by {cause}.",
    "window": "The maintenance window of {service} is on {day} at {hour:02}:00 UTC.",
    "repository": "The source of {service} is in the monorepo under services/{service}.",
    "channel": "Alerts for {service} go to the #{team}-alerts channel.",
    "cost": "Hosting {service} costs about {euros} euros a month.",
    "peak": "{Service} handles about {rate} requests a second at peak.",
    "tests": "The test suite of {service} takes {small} minutes.",
    "retention": "{Service} deletes its records after {days} days.",
    "flag": "The flag {flag} switches {service} to its rewritten code path.",
    "start": "{Service} needs {minutes} seconds to warm up after a restart.",
}
_TEMPLATE_QUERIES = [
    ("test", "owner", "fraud", "Who is responsible for fraud?"),
    ("test", "language", "ledger", "What programming stack does the ledger use?"),
    ("test", "store", "reviews", "Which database is behind reviews?"),
    ("test", "replicas", "gateway", "How many gateway instances are live?"),
    ("test", "memory", "media", "How much RAM can media use?"),
    ("test", "latency", "pricing", "How fast is pricing supposed to respond?"),
    ("test", "outage", "identity", "Why did identity go down?"),
    ("test", "window", "warehouse", "When may warehouse be taken offline for upkeep?"),
    ("test", "repository", "loyalty", "Where do I find the loyalty code?"),
    ("test", "cost", "geocoding", "How expensive is geocoding to operate?"),
    ("test", "peak", "catalogue", "What's the highest throughput on catalogue?"),
    ("test", "retention", "tracking", "How long is tracking information kept?"),
    ("test", "start", "recommendations", "Is recommendations slow to boot?"),
    ("test", "channel", "payouts", "Where are payouts alarms posted?"),
    ("test", "tests", "coupons", "How long will CI run for coupons?"),
    ("tune", "owner", "newsletter", "Which group maintains newsletter?"),
    ("tune", "store", "basket", "Where is basket state persisted?"),
    ("tune", "replicas", "tax", "number of tax pods in prod"),
    ("tune", "outage", "scheduler", "most recent scheduler incident"),
    ("tune", "cost", "translations", "What do we pay for translations?"),
    ("tune", "language", "exports", "What is exports implemented with?"),
    ("tune", "peak", "profile", "maximum load on profile"),
    ("tune", "memory", "invoicing", "invoicing RAM cap"),
]
# No fact answers these.
UNRELATED = {
    "tune": [
        "Write a haiku about autumn.",
        "What is the capital of Australia?",
        "Thanks, that is all for now.",
        "Give me a good recipe for lentil soup that takes under an hour.",
        "Who won the football world cup in 2014?",
        "Explain how volcanoes form, in two short paragraphs.",
        "Hello, are you there?",
        "My cat keeps scratching the door at night. What can I do?",
        "Suggest a name for a jazz band.",
        "How many moons does Jupiter have?",
    ],
    "test": [
        "Tell me a joke about penguins.",
        "What is the boiling point of ethanol?",
        "Good morning!",
        "Plan a three-day walking trip in Scotland.",
        "Who painted the Sistine Chapel?",
        "Summarise the plot of Hamlet in one line.",
        "How do I get a red stain out of a wool carpet?",
        "Prove that the square root of two is irrational.",
        "Which strings does a violin have?",
        "Recommend a novel for a long train journey.",
    ],
}


class Query(NamedTuple):
    kind: str
    """`test`, `exact`, `tune` or `reworded`, which `written.txt` explains."""
    text: str
    fact: str


def load() -> tuple[list[str], list[Query]]:
    """Return the facts, shuffled, and the queries."""
    facts, queries = _written()
    chance = random.Random(1)
    for number, service in enumerate(SERVICES):
        values = values_for(service, number, chance)
        made = {name: template.format(**values) for name, template in _TEMPLATES.items()}
        facts += made.values()
        queries += [Query(kind, text, made[name]) for kind, name, of, text in _TEMPLATE_QUERIES if of == service]
        if number % 5 == 0:
            queries.append(Query("exact", f"I am getting {values['code']}, what is it?", made["error"]))
            queries.append(Query("exact", values["ticket"], made["ticket"]))
            queries.append(Query("exact", values["flag"], made["flag"]))
    chance.shuffle(facts)
    return facts, queries


def filler(count: int) -> list[str]:
    """Return more facts from the same templates, about numbered services."""
    chance = random.Random(2)
    facts = []
    for number in range(len(SERVICES), len(SERVICES) + count // len(_TEMPLATES) + 1):
        values = values_for(f"{chance.choice(SERVICES)}-{number}", number, chance)
        facts += [template.format(**values) for template in _TEMPLATES.values()]
    return facts[:count]


def values_for(service: str, number: int, chance: random.Random) -> dict[str, object]:
    return {
        "service": service,
        "Service": service.capitalize(),
        "other": chance.choice([other for other in SERVICES if other != service]),
        "team": chance.choice(_TEAMS),
        "port": 8100 + number,
        "language": chance.choice(_LANGUAGES),
        "store": chance.choice(_STORES),
        "small": chance.randint(2, 24),
        "megabytes": 256 * chance.randint(1, 16),
        "milliseconds": 50 * chance.randint(1, 40),
        "code": f"E{4100 + 7 * number}",
        "fault": chance.choice(_FAULTS),
        "ticket": f"SHOP-{1200 + 13 * number}",
        "work": chance.choice(_WORK),
        "minutes": chance.randint(5, 95),
        "cause": chance.choice(_CAUSES),
        "day": chance.choice(_DAYS),
        "hour": chance.randint(0, 6),
        "euros": 50 * chance.randint(2, 90),
        "rate": 10 * chance.randint(1, 400),
        "days": chance.choice([7, 30, 90, 180, 365]),
        "flag": f"{service}_v{chance.randint(2, 4)}_enabled",
    }


def _written() -> tuple[list[str], list[Query]]:
    facts = []
    queries = []
    for line in Path(__file__).with_name("written.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith(" "):
            kind, _, text = line.strip().partition(": ")
            queries.append(Query(kind, text, facts[-1]))
        elif line and not line.startswith("#"):
            facts.append(line)
    return facts, queries
