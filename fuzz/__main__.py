"""`python -m fuzz [--seconds N] [TARGET]`. An input that fails is kept in the current folder as `crash-<hash>`."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["protocol", "negotiator"]):
    from fuzz.targets import TARGETS


def fuzz(name: str, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(TARGETS[name].seeds):
            Path(corpus, str(number)).write_bytes(seed)
        # libFuzzer ends the process that it runs in, so it gets one of its own.
        options = [f"-max_total_time={seconds}", "-timeout=20", "-verbosity=0", "-print_final_stats=1", corpus]
        if subprocess.run([sys.executable, "-m", "fuzz", "--worker", name, "--", *options]).returncode:
            sys.exit(f"The {name} fuzzer found a fault.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="default: all, one after another")
    parser.add_argument("libfuzzer", nargs="*", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        atheris.Setup([sys.argv[0], *arguments.libfuzzer], TARGETS[arguments.target].check)
        atheris.Fuzz()
    for name in [arguments.target] if arguments.target else TARGETS:
        print(f"Fuzzing {name}", flush=True)
        fuzz(name, arguments.seconds)


main()
