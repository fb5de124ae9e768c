"""The tables of docs/settings.md. `python -m tests.settings_tables` rewrites them."""

import json
import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
TABLE = re.compile(r"(<!-- ([\w.]+):(\w+) -->\n)(?:\|.*\n)*")


def table(settings):
    rows = ["| setting | default | meaning |", "| --- | --- | --- |"]
    for name, field in settings.model_fields.items():
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
        meaning = " ".join(field.description.split())
        rows.append(f"| `{name}` | {default.replace(chr(34), '')} | {meaning} |")
    return "\n".join(rows) + "\n"


def up_to_date(page):
    return TABLE.sub(lambda at: at[1] + table(getattr(import_module(at[2]), at[3])), page)


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
