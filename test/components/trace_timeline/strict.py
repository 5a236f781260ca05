#!/usr/bin/env python3
"""strict.py FILE [EXPRESSION...]: holds a timeline to the Trace Event format, and then prints the
value of each expression, which may use `slices`, `arrows`, `tracks`, `other` and `named()`."""
import decimal
import json
import sys
from types import SimpleNamespace

REQUIRED = {
    "X": {"dur", "cat"},
    "s": {"id", "cat"},
    "f": {"id", "cat", "bp"},
    "i": {"s"},
    "M": {"args"},
}


def need(condition, what, event=""):
    if not condition:
        sys.exit(f"{sys.argv[1]}: {what} {event}")


def members(pairs):
    need(len(dict(pairs)) == len(pairs), "a key comes twice in", pairs)
    for _, value in pairs:
        if isinstance(value, str):
            value.encode()  # fails on half of a surrogate pair
    return dict(pairs)


def nanoseconds(event, key):
    value = event[key]
    need(type(value) in (int, decimal.Decimal) and value >= 0, f"bad {key} in", event)
    return int(value * 1000)


with open(sys.argv[1], encoding="utf-8") as stream:
    whole = json.load(stream, object_pairs_hook=members, parse_float=decimal.Decimal,
                      parse_constant=lambda word: need(False, "not JSON:", word))
other, ranks, tracks, owners, timed = whole["otherData"], {}, {}, {}, {}
for event in whole["traceEvents"]:
    need(event.get("ph") in REQUIRED, "unknown phase in", event)
    need(REQUIRED[event["ph"]] | {"pid", "tid", "ts", "name"} <= event.keys(), "missing field in", event)
    need(all(type(event[key]) is int and event[key] > 0 for key in ("pid", "tid")), "bad id in", event)
    need(type(event["name"]) is str and type(event.get("args", {})) is dict, "bad type in", event)
    need(owners.setdefault(event["tid"], event["pid"]) == event["pid"], "shared tid in", event)
    if event["ph"] == "M" and event["name"] == "process_name":
        ranks[event["pid"]] = int(event["args"]["name"].replace(",", " ").split()[1])
    elif event["ph"] == "M" and event["name"] == "thread_name":
        tracks[event["tid"]] = event["args"]["name"]
    elif event["ph"] in "Xsf":
        timed.setdefault(event["tid"], []).append((nanoseconds(event, "ts"), event))

slices, ends = [], {"s": {}, "f": {}}
for tid, events in timed.items():
    need(tid in tracks and owners[tid] in ranks, "a track has no name:", tid)
    stack = []
    for time, event in sorted(events, key=lambda pair: pair[0]):
        while stack and stack[-1].end <= time:
            stack.pop()
        if event["ph"] == "X":
            made = SimpleNamespace(
                name=event["name"], cat=event["cat"], args=event.get("args", {}), start=time,
                end=time + nanoseconds(event, "dur"), rank=ranks[event["pid"]], track=tracks[tid],
                parent=stack[-1].name if stack else None)
            need(not stack or made.end <= stack[-1].end, "a slice outlasts its parent:", event)
            stack.append(made)
            slices.append(made)
        else:
            need(stack and event.get("bp", "e") == "e", "an arrow is bound to no slice:", event)
            key = event["cat"], event["name"], event["id"]
            need(key not in ends[event["ph"]], "an arrow's id comes twice:", event)
            ends[event["ph"]][key] = time, stack[-1]
need(ends["s"].keys() == ends["f"].keys(), "arrows lack an end:", ends["s"].keys() ^ ends["f"].keys())
need(all(ends["s"][key][0] < ends["f"][key][0] for key in ends["s"]), "an arrow points backwards")
arrows = [(ends["s"][key][1], ends["f"][key][1]) for key in ends["s"]]


def named(name):
    return [each for each in slices if each.name == name]


for expression in sys.argv[2:]:
    print(eval(expression))
