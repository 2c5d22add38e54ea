"""Running `negotiator` against a real pool, and reading its status page."""

import json
import re
import urllib.error
import urllib.request

ANY_PORT = "NEGOTIATOR_HTTP_ADDRESS = 127.0.0.1:0\n"


def ask(pool, *arguments):
    return json.loads(pool.run("negotiator", *map(str, arguments), "--json").stdout)


def why(pool, *arguments, kind):
    """The first answer with this kind of cause. Until the pool has settled there may be others."""
    answers = []

    def settled():
        answers.append(pool.run("negotiator", "why", *map(str, arguments), "--json", check=False))
        answer = json.loads(answers[-1].stdout or "{}")
        return answer if answer.get("cause", {}).get("kind") == kind else None

    try:
        return pool.wait_for(settled, f"the cause {kind}", timeout=90)
    except Exception as error:
        error.add_note(answers[-1].stdout[:1500] + answers[-1].stderr)
        raise


def wait_for_an_answer(pool):
    pool.wait_for(lambda: pool.run("negotiator", "status", check=False).returncode == 0, "a finished cycle")


def site(pool, number=0):
    """Where the negotiator served its pages the first time that it did, the second, and so on."""
    return pool.wait_for(lambda: re.findall(r"Serving the status page at (\S+)/,", pool.log())[number:], "the page")[0]


def get(url, method="GET"):
    """The status code and the body."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(urllib.request.Request(url, method=method), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()
