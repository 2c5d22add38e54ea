"""What a program can rely on: flags, JSON keys, routes, metrics and knobs, as a running pool shows them."""

import json
import re
from pathlib import Path

from integration.asking import ANY_PORT, get, site, why
from negotiator.config.knobs import DEFAULTS

CONFIG = ANY_PORT + "GROUP_NAMES = physics\nGROUP_QUOTA_physics = 2\nLIC_LIMIT = 1\nGROUP_QUOTA_stray = 1\n"
COMMANDS = ("demo", "ab", "simulate", "check-config", "why", "status", "record", "replay")
ROUTES = ("/", "/status.json", "/why?group=physics", "/why.json?submitter=bob", "/why?job=1.2", "/healthz", "/metrics")


def load(pool):
    pool.submit("physics.ann", 5)
    pool.submit("bob", 3, concurrency_limits="lic")
    pool.wait_for_running({"physics.ann": 2, "bob": 1})
    pool.wait_for_cycles(2)
    why(pool, "--submitter", "bob", kind="limit_reached")


def interface(pool):
    """Sets of names, by where they appear."""

    def output(*command):
        return pool.run("env", "COLUMNS=200", *command, check=False).stdout

    questions = ["status", "why 1.0", "why 1.4", "why 2.2", "why --submitter bob", "why --group physics"]
    questions += ["record -o cycle.json", "replay cycle.json --set LIC_LIMIT=2", "check-config"]
    questions += [f"simulate group-quota --htcondor {pool.release.prefix}"]
    found = {
        f"{each.partition(' --ht')[0]} --json": keys(json.loads(output("negotiator", *each.split(), "--json")))
        for each in questions
    }
    found |= {f"{each} --help": flags(output("negotiator", each, "--help")) for each in COMMANDS}
    makefile = (Path(__file__).parents[2] / "Makefile").read_text()
    return found | {
        "negotiatord -h": flags(output("negotiatord", "-h")),
        "routes": {route for route in ROUTES if get(site(pool) + route)[0] == 200},
        "metrics": set(re.findall(r"^# TYPE (.*)", get(f"{site(pool)}/metrics")[1], re.MULTILINE)),
        "knobs": set(DEFAULTS),
        "make": set(re.findall(r"^([a-z-]+):", makefile, re.MULTILINE)),
    }


def flags(help_text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", help_text))


def keys(value, path=""):
    if isinstance(value, list):
        return {key for each in value for key in keys(each, f"{path}[]")}
    if isinstance(value, dict):
        return {key for name, each in value.items() for key in (f"{path}.{name}", *keys(each, f"{path}.{name}"))}
    return set()
