import errno
import itertools
import os
import random
import signal
import time
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from negotiator.accounting import admin, journal_format
from negotiator.accounting.accountant import Accountant
from negotiator.accounting.journal import Journal, JournalError
from negotiator.accounting.ledger import AccountingRules, Holding, Ledger

STOCK = b"""107 2 CreationTimestamp 1798194487
101 Accountant. * *
103 Accountant. MyType "*"
103 Accountant. LastUpdateTime 1798194497
101 Customer.u2@test * *
103 Customer.u2@test PriorityFactor 10.000000
103 Customer.u2@test Future { 1, "a b" }
105\x20
103 Customer.u2@test Priority 3.000000
101 Resource.slot1@vm@<127.0.0.1:20230?noUDP&sock=startd_1> * *
103 Resource.slot1@vm@<127.0.0.1:20230?noUDP&sock=startd_1> RemoteUser "u2@test"
106 #a comment with several words
"""
TAIL = b"105 \n103 Customer.u2@test Priority 99.000000\n102 Accountant.\n106 \n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Accountantnew.log"


def open_accountant(path, max_size=1_000_000):
    return Accountant(Journal(path, max_size), AccountingRules())


def on_disk(path):
    return journal_format.parse(path.read_bytes()).records


def test_stocks_file_loads_and_attributes_we_do_not_know_are_written_back(path):
    path.write_bytes(STOCK)
    accountant = open_accountant(path)
    accountant.save()

    assert accountant.ledger.standing("u2@test").priority == 30
    assert b'103 Customer.u2@test Future { 1, "a b" }\n' in path.read_bytes()
    assert path.read_bytes().startswith(b"107 3 CreationTimestamp ")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "edited",
    [STOCK.replace(b"\n", b"\r\n"), STOCK.replace(b"\n", b"\n\n"), STOCK.replace(b" Priority ", b"  priority\t")],
    ids=["line ends", "blank lines", "case and blanks"],
)
def test_a_file_that_went_through_an_editor_reads_the_same(edited):
    assert journal_format.parse(edited) == journal_format.parse(STOCK)


def test_a_tail_torn_at_any_byte_is_dropped():
    committed = journal_format.parse(STOCK).records
    for length in range(1, len(TAIL)):
        for padding in (b"", b"\0" * 9):
            contents = journal_format.parse(STOCK + TAIL[:length] + padding)
            assert contents.records == committed
            assert contents.dropped_lines
    assert journal_format.parse(STOCK + TAIL).records != committed


@pytest.mark.parametrize("line", [b"rubbish", b"103 Customer.a", b"103 Customer.a Priority high", b"999 a", b"\0\0"])
@pytest.mark.parametrize("number", [5, 9])
def test_a_bad_record_in_the_middle_names_its_line_and_leaves_the_file(path, line, number):
    lines = STOCK.split(b"\n")
    lines.insert(number - 1, line)
    path.write_bytes(damaged := b"\n".join(lines))

    with pytest.raises(JournalError, match=f"Accountantnew.log.* line {number} "):
        open_accountant(path)
    assert path.read_bytes() == damaged


def test_a_second_copy_cannot_open_the_file_until_the_first_lets_go(path):
    first = open_accountant(path)
    for _ in ("before the first compaction", "after it", "after an appending"):
        with pytest.raises(JournalError, match="another negotiator"):
            open_accountant(path)
        first.save()
    assert list(path.parent.iterdir()) == [path]
    first.journal.close()
    assert open_accountant(path).ledger.names() == ["<none>"]


def test_the_file_stays_bounded_while_slots_come_and_go(path):
    accountant = open_accountant(path, max_size=5000)
    sizes = []
    for second in range(1, 300):
        accountant.ledger.decay(second)
        accountant.ledger.recount([Holding(f"slot1_{second}@", "ann@x", Fraction(1))], second)
        accountant.save()
        sizes.append(path.stat().st_size)
    assert max(sizes) < 7000
    assert on_disk(path) == accountant.ledger.table.records


def test_a_file_that_was_removed_is_written_anew(path):
    accountant = open_accountant(path)
    accountant.save()
    path.unlink()
    accountant.save()
    assert on_disk(path) == accountant.ledger.table.records


def test_a_full_disk_is_reported_corrupts_nothing_and_is_made_good(path, monkeypatch):
    accountant = open_accountant(path)
    accountant.save()
    before, write = path.read_bytes(), os.write

    def write_half(descriptor, data):
        write(descriptor, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr(os, "write", write_half)
        accountant.ledger.charge(Holding("s@", "ann@x", Fraction(1)), 1)
        accountant.save()
        with pytest.raises(JournalError, match="No space left"), accountant.amending() as ledger:
            admin.set_value(ledger, "ann@x", "Ceiling", 3)
    assert "No space left" in logs[0]["event"]
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.tmp"))
    assert accountant.ledger.standing("ann@x").ceiling is None

    accountant.save()
    assert on_disk(path)["Customer.ann@x"]["ResourcesUsed"] == "1"


names = st.text(st.sampled_from('a@. \n\r\t\0"\\\x85\u2028\xa0\udcff'), max_size=5)
steps = st.lists(st.tuples(st.sampled_from(["charge", "recount", "delete", "save"]), names, names), max_size=12)


@settings(max_examples=100)
@given(steps)
def test_whatever_the_names_the_journal_replays_to_the_ledger(steps):
    ledger = Ledger(AccountingRules())
    data = b""
    for step, slot, name in [*steps, ("save", "", "")]:
        if step == "charge":
            ledger.charge(Holding(slot, name, Fraction(1, 3)), 5)
        elif step == "recount":
            ledger.recount([Holding(slot, name, Fraction(2))], 5)
        elif step == "delete":
            admin.delete(ledger, name)
        else:
            data += journal_format.transaction(ledger.table.changes)
            ledger.table.changes = type(ledger.table.changes)()
    assert journal_format.parse(data).records == ledger.table.records


@settings(max_examples=200)
@given(st.integers(0, len(STOCK) - 1), st.binary(max_size=6))
def test_damaged_bytes_either_load_or_name_a_line(position, noise):
    try:
        contents = journal_format.parse(STOCK[:position] + noise + STOCK[position + 1 :])
    except journal_format.BadRecord as error:
        assert str(error).startswith("line ")
    else:
        assert journal_format.parse(journal_format.snapshot(contents.records, 1, 0)).records == contents.records


def write_until_killed(path, acknowledgements):
    """Raises two floors together, over and over. The size limit is so low that every few saves compact."""
    accountant = open_accountant(path, max_size=0)
    for floor in itertools.count(int(accountant.ledger.number("ann@x", "Floor")) + 1):
        with accountant.amending() as ledger:
            admin.set_value(ledger, "ann@x", "Floor", floor)
            admin.set_value(ledger, "bob@x", "Floor", floor)
        os.write(acknowledgements, b"%d\n" % floor)


def test_no_acknowledged_change_is_lost_in_200_kills(path):
    pauses = random.Random(1)
    for _ in range(200):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                write_until_killed(path, writing)
            finally:
                os._exit(1)
        os.close(writing)
        with open(reading, "rb") as pipe:
            first = pipe.readline()
            time.sleep(pauses.uniform(0, 0.005))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            acknowledged = int((first + pipe.read()).split()[-1])

        records = on_disk(path)
        assert int(records["Customer.ann@x"]["Floor"]) in (acknowledged, acknowledged + 1)
        assert records["Customer.bob@x"]["Floor"] == records["Customer.ann@x"]["Floor"]
    assert journal_format.parse(path.read_bytes()).sequence >= 200
