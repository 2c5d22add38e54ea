import pytest

from protocol.errors import Malformed, Refused, TooLarge
from protocol.security.keys import derive
from protocol.transport.framing import Cipher, Framer

KEY = bytes(range(32))


def packets_of(framer, data):
    packets = []
    for position in range(len(data)):
        framer.feed(data[position : position + 1])
        packets += iter(framer.next_packet, None)
    return packets


def encrypted_pair(heard=b"hello"):
    sender, receiver = Framer(), Framer()
    sender.frame(b"hello")
    packets_of(receiver, Framer().frame(heard))
    sender.encrypt(KEY)
    receiver.encrypt(KEY)
    return sender, receiver


def test_a_packet_captured_from_a_startd_opens():
    key = derive(b"3041dbf8a0cc33c223f9ed9a13551cd94038a2f2c1518d111efc78e3ec9ab21e")
    sent = bytes.fromhex("3960febe8489d7602b25e54a78cfc357470f670c2b7bd656fdc9e98d1a403c1e")
    received = bytes.fromhex("4dc3e10b576d939286a2339d9d4862e6e9487432d4f517cf8d7bf759a5459f71")
    body = "3afc6b014c92a596e055b1919524e78d ef208068c47dc079733ed0012663e3fb 280232764b0858fbd2eb089aca79b64a"

    assert Cipher(key, sent, received).open(bytes.fromhex("0100000030"), bytes.fromhex(body)) == b"1d7f3c5d7c619b55"


def test_a_long_message_arrives_whole_a_byte_at_a_time():
    sender, receiver = encrypted_pair()
    message = bytes(range(256)) * 257

    packets = packets_of(receiver, sender.frame(message))

    assert [last for _, last in packets] == [False, True]
    assert b"".join(data for data, _ in packets) == message


def test_an_empty_message_is_not_sent():
    assert Framer().frame(b"") == b""


def test_no_bit_of_an_encrypted_packet_can_be_changed():
    for position in [0, *range(5, 40)]:
        sender, receiver = encrypted_pair()
        packet = bytearray(sender.frame(b"abc"))
        packet[position] ^= 1
        with pytest.raises(Refused):
            packets_of(receiver, packet)


@pytest.mark.parametrize("order", [(0, 1, 1), (0, 2)])
def test_packets_cannot_be_repeated_or_left_out(order):
    sender, receiver = encrypted_pair()
    packets = [sender.frame(b"abc") for _ in range(3)]

    with pytest.raises(Refused):
        packets_of(receiver, b"".join(packets[number] for number in order))


def test_a_change_to_the_handshake_shows_in_the_first_encrypted_packet():
    sender, receiver = encrypted_pair(heard=b"jello")

    with pytest.raises(Refused):
        packets_of(receiver, sender.frame(b"abc"))


@pytest.mark.parametrize(
    ("header", "error"), [(b"GET /", Malformed), (bytes(5), Malformed), (b"\1\0\x10\0\1", TooLarge)]
)
def test_a_bad_header_is_refused_before_its_body_comes(header, error):
    with pytest.raises(error):
        packets_of(Framer(), header)
