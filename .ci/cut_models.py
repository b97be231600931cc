"""Cuts assets/models.json from LiteLLM's price table.

pip download --no-deps litellm
python3 .ci/cut_models.py litellm-*.whl > assets/models.json
"""

import datetime
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

TABLE = "litellm/model_prices_and_context_window_backup.json"
WANTED = re.compile(r"claude-|gpt-(4o|4\.1|[5-9])|o[34]")
UNWANTED = re.compile(r"-\d{8}$|-\d{4}-\d\d-\d\d$|audio|search|research")
PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cacheRead": "cache_read_input_token_cost",
    "cacheWrite": "cache_creation_input_token_cost",
}
LONG_CACHES = ["cache_creation_input_token_cost_above_1hr", "cache_creation_input_token_cost_above_12hr"]


def prices(entry: Entry, suffix: str = "") -> dict[str, float]:
    """US dollars for a million tokens."""
    names = [*PRICES.items(), *(("longCacheWrite", theirs) for theirs in LONG_CACHES)]
    return {ours: round(entry[theirs + suffix] * 1e6, 6) for ours, theirs in names if entry.get(theirs + suffix)}


def thinking(entry: Entry) -> str:
    if entry.get("supports_adaptive_thinking"):
        return "adaptive"
    if not entry.get("supports_reasoning"):
        return "none"
    return "budgeted" if entry["litellm_provider"] == "anthropic" else "reasoning"


def cut(entry: Entry) -> Entry:
    row: Entry = {
        "window": entry["max_input_tokens"],
        "output": entry["max_output_tokens"],
        "thinking": thinking(entry),
        "price": prices(entry),
    }
    for name in entry:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", name):
            row["longPrompt"] = {"above": int(tier[2]) * 1000, "price": row["price"] | prices(entry, tier[1])}
    return row


def is_wanted(name: str, entry: Entry) -> bool:
    is_first_party = entry.get("litellm_provider") in ("anthropic", "openai")
    is_whole = all(entry.get(field) for field in ("max_input_tokens", "max_output_tokens", "input_cost_per_token"))
    return is_first_party and is_whole and bool(WANTED.match(name)) and not UNWANTED.search(name)


def main(wheel: Path) -> None:
    table: dict[str, Entry] = json.loads(zipfile.ZipFile(wheel).read(TABLE))
    version = wheel.name.split("-")[1]
    source = f"LiteLLM {version} (github.com/BerriAI/litellm), MIT licence, copyright (c) 2023 Berri AI"
    rows = [
        f"    {json.dumps(name)}: {json.dumps(cut(entry))}"
        for name, entry in sorted(table.items())
        if is_wanted(name, entry)
    ]
    print(f'{{\n  "as_of": "{datetime.date.today():%Y-%m}",\n  "source": "{source}",\n  "models": {{')
    print(",\n".join(rows))
    print("  }\n}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
