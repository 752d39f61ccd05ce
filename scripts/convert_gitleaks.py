"""Make the secret guard's list of token formats from a release of gitleaks.

Run: python scripts/convert_gitleaks.py VERSION path/to/config/gitleaks.toml path/to/LICENSE
"""

import argparse
import json
import re
import tomllib
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parent.parent / "agent_bridge/client/guards/scanner/detectors/gitleaks.json"
# The guard's own detectors cover these, and know test accounts and placeholders. The last matches any commit's hash.
REPLACED = r"generic-api-key|curl-.*|private-key|jwt|jwt-base64|sourcegraph-access-token"
PUBLIC = r".*-(?:client-id|access-id|api-id|pub-key|pub-api-key|public-key)"
NAME_PREFIX = r"[\w.-]{0,50}?"
TERMINATOR = r"""(?:[\x60'"\s;]|\\[nr]|$)"""


def convert(rule: dict[str, Any]) -> dict[str, Any]:
    # The start of the name changes no match's secret, and it is what makes these rules slow.
    regex = rule["regex"].replace(NAME_PREFIX, "")
    # A token in a log or a URL is also followed by a comma, a bracket or an ampersand.
    regex = regex.replace(TERMINATOR, r"(?:[^\w+/-]|$)")
    allowlists = [allowlist for allowlist in rule.get("allowlists", []) if "regexTarget" not in allowlist]
    return {
        "kind": f"a token ({rule['id']})",
        "regex": with_secret_group(regex),
        "keywords": rule["keywords"],
        "entropy": rule.get("entropy", 0),
        "allowed": [pattern for allowlist in allowlists for pattern in allowlist.get("regexes", [])],
        "by_name": NAME_PREFIX in rule["regex"],
    }


def with_secret_group(regex: str) -> str:
    """Make the first group the part to mask. In a rule for an address, the first group is only a repeated piece."""
    has_group = re.search(r"(?<!\\)\((?![?,])", regex) is not None
    return regex if has_group and not regex.startswith("https://") else f"({regex})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("rules", type=Path)
    parser.add_argument("licence", type=Path)
    arguments = parser.parse_args()
    rules = tomllib.loads(arguments.rules.read_text(encoding="utf-8"))["rules"]
    kept = [rule for rule in rules if "path" not in rule and not re.fullmatch(f"{REPLACED}|{PUBLIC}", rule["id"])]
    document = {
        "source": "The default rules of gitleaks, https://github.com/gitleaks/gitleaks",
        "version": arguments.version,
        "licence": arguments.licence.read_text(encoding="utf-8").splitlines(),
        "rules": [convert(rule) for rule in kept],
    }
    TARGET.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
    print(f"Wrote {len(kept)} of {len(rules)} rules to {TARGET}")


if __name__ == "__main__":
    main()
