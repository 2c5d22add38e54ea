"""What an administrator does to a pool's negotiator."""

from pathlib import Path

from negotiator.lab.pool import PROGRAMS

NAME = "cm@localhost"
NAMED = f"NEGOTIATOR_NAME = {NAME}\n"
"""Tools look a bare host name up in the DNS, but find a name with an `@` in the collector."""


def negotiator_ad(pool, name=NAME):
    return pool.wait_for(lambda: pool.ads("Negotiator", constraint=f'Name == "{name}"'), f"the ad of {name}")[0]


def wait_for_line(pool, text, count=1, daemon="negotiator"):
    pool.wait_for(lambda: pool.log(daemon).count(text) >= count, f"{text!r} in the log")


def wait_for_exit(pool, pid):
    pool.wait_for(lambda: not Path(f"/proc/{pid}").exists(), "the negotiator to exit")


def turn_off(pool, *options):
    pid = pool.pid()
    pool.run("condor_off", *options, "-negotiator")
    wait_for_exit(pool, pid)
    pool.wait_for(lambda: not pool.ads("Negotiator", "Name"), "the Negotiator ad to be withdrawn")


def turn_on(pool, which):
    """The steps of docs/switching.md. Returns once `which` negotiator has published a whole cycle."""
    program = {"ours": PROGRAMS / "negotiatord", "stock": "$(SBIN)/condor_negotiator"}[which]
    pool.reconfig(f"NEGOTIATOR = {program}")
    asking_master = ["condor_config_val", "-master", "NEGOTIATOR"]
    pool.wait_for(lambda: pool.run(*asking_master).stdout == pool.run("condor_config_val", "NEGOTIATOR").stdout)
    pool.run("condor_on", "-negotiator")
    assert ("exact-negotiator" in negotiator_ad(pool)["CondorVersion"]) == (which == "ours")
    pool.wait_for_cycles(2)


def reconfigure(pool, config):
    done = pool.log().count("new configuration is in effect")
    pool.reconfig(config)
    wait_for_line(pool, "new configuration is in effect", done + 1)


def userprio(pool, arguments, check=True):
    return pool.run("condor_userprio", *arguments.split(), check=check).stdout


def records(pool, *attributes):
    """The negotiator's own answer, as a map from each name to those attributes."""
    lines = userprio(pool, f"-negotiator -allusers -af Name {' '.join(attributes)}").splitlines()
    return {name: values for name, *values in map(str.split, lines)}


def journal(pool):
    return pool.folder / "spool/Accountantnew.log"
