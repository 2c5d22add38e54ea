"""No claim id, capability, token or key of a real pool appears in anything that people get to see."""

import re

from integration.asking import ANY_PORT, get, site, why
from integration.wire import ask, client_of, query, submitters
from negotiator.lab.layout import pslot, static
from protocol.commands import Command

CONFIG = ANY_PORT + "NEGOTIATOR_DEBUG = D_ALL:2\nSITE_PASSPHRASE = correct-horse\nBATTERY_LIMIT = correct horse\n"
KEY = re.compile(r"[0-9a-f]{32,}")
CLAIM_ID_SHAPE = re.compile(r"(>|&gt;)#[0-9]+#[0-9]+")


async def keys_of(pool):
    """The secret halves of the slots' claim ids and the schedds' capabilities, from the collector's private ads."""
    client = client_of(pool)
    slots = await ask(pool, client, Command.QUERY_STARTD_PVT_ADS, query("Machine"))
    secrets = [ad.string("ClaimId") or ad.string("Capability") for ad in slots]
    secrets += [ad.string("Capability") for ad in await submitters(pool, client)]
    return {KEY.findall(secret)[-1] for secret in secrets}


async def test_no_secret_is_in_a_recording_an_answer_a_page_or_a_log(make_pool, release):
    slots = [static(2), pslot(2, startd=2)]
    pool = make_pool(release, slots=slots, config=CONFIG, security="token", hold_negotiator=True)
    cluster = pool.submit("ann", 6)
    pool.wait_for_submitters()
    keys = await keys_of(pool)
    pool.start_negotiator()
    pool.wait_for_running({"ann": 4})
    pool.wait_for(lambda: len(pool.ads("Machine", "Name", constraint="isString(PublicClaimId)")) >= 4, "claimed ads")
    pool.wait_for_cycles(1)
    keys |= await keys_of(pool)
    assert len(keys) >= 6
    token = (pool.folder / "tokens/pool").read_text().strip()
    secrets = {*keys, token.rpartition(".")[2], (pool.folder / "passwords/POOL").read_text()}

    pool.run("negotiator", "record", "--output", "ours.json")
    pool.run("negotiator", "record", "--from-pool", "--output", "queried.json")
    shown = {name: (pool.folder / name).read_text() for name in ("ours.json", "queried.json")}
    assert all('"RemoteUser"' in recording for recording in shown.values())
    assert not any("horse" in recording for recording in shown.values())
    shown["matched"] = str(why(pool, f"{cluster}.0", kind="matched"))
    shown["waiting"] = str(why(pool, f"{cluster}.5", kind="slots_busy"))
    for path in ("", "status.json", "metrics", "why?submitter=ann", f"why?job={cluster}.0"):
        code, shown[f"/{path}"] = get(f"{site(pool)}/{path}")
        assert code == 200
    shown |= {log: pool.log(log) for log in ("negotiator", "match", "console")}

    for name, text in shown.items():
        assert [secret for secret in secrets if secret in text] == [], name
        assert not CLAIM_ID_SHAPE.search(text), name
