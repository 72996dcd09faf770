"""Merges TOML files table by table, as Talos and k0s up to 1.35 do, and prints the result."""

import json
import sys
import tomllib


def merge(into, other):
    for key, value in other.items():
        if isinstance(value, dict):
            merge(into.setdefault(key, {}), value)
        else:
            into[key] = value


def show(table, path):
    for key, value in table.items():
        if not isinstance(value, dict):
            print(f"{json.dumps(key)} = {json.dumps(value)}")
    for key, value in table.items():
        if isinstance(value, dict):
            inner = [*path, json.dumps(key)]
            print(f"[{'.'.join(inner)}]")
            show(value, inner)


merged = {}
for name in sys.argv[1:]:
    with open(name, "rb") as file:
        merge(merged, tomllib.load(file))
show(merged, [])
