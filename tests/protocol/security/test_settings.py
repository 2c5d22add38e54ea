from ipaddress import ip_address

import pytest

from protocol.ad import Ad
from protocol.commands import Level
from protocol.errors import Refused, SettingError
from protocol.security.authorization import Authorization, Host
from protocol.security.keyring import Keyring
from protocol.security.knobs import Knobs
from protocol.security.mapfile import MapFile
from protocol.security.policy import Wish, read_policy, reconcile
from tests.protocol.peers import STRICT, security


def levels(identity="ann@pool", ip="10.1.2.3", **knobs):
    host = Host(ip_address(ip), ("node.example.org",))
    granted = Authorization(Knobs(knobs.get), "NEGOTIATOR").levels(identity, host)
    return {level.name for level in granted} - {"ALLOW", "CLIENT"}


@pytest.mark.parametrize(
    "entry",
    [
        "*",
        "ANN@Pool",
        "*@pool",
        "10.1.*",
        "10.0.0.0/8",
        "10.1.0.0/255.255.0.0",
        "*.example.org",
        "*/10.1.2.3",
        "ann@pool/10.0.0.0/8",
        "bob@pool,  ann@*/*",
        "10.1.2.3:9618",
        "<10.1.2.3:9618?sock=collector>",
    ],
)
def test_an_entry_covers_a_peer(entry):
    assert levels(ALLOW_READ=entry) == {"READ"}


@pytest.mark.parametrize("entry", ["", "bob@pool", "an?@pool", "10.2.*", "ann@pool/10.2.0.0/16", "*.example", "::/0"])
def test_an_entry_does_not_cover_a_peer(entry):
    assert levels(ALLOW_READ=entry) == set()


@pytest.mark.parametrize("entry", ["fd00::/8", "[fd00::1]", "fd00:*", "ann@pool/fd00::/64"])
def test_an_entry_covers_an_ipv6_peer(entry):
    assert levels(ip="fd00::1", ALLOW_READ=entry) == {"READ"}


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({"ALLOW_ADMINISTRATOR": "*"}, "ADMINISTRATOR WRITE READ"),
        ({"ALLOW_NEGOTIATOR": "*"}, "NEGOTIATOR READ"),
        ({"ALLOW_DAEMON": "*"}, "DAEMON WRITE READ ADVERTISE_STARTD ADVERTISE_SCHEDD ADVERTISE_MASTER"),
        ({"ALLOW_ADMINISTRATOR": "*", "DENY_READ": "ann@*"}, "ADMINISTRATOR WRITE"),
        ({"ALLOW_WRITE": "*", "DENY_WRITE": "10.*"}, ""),
        ({"ALLOW_WRITE": "*", "ALLOW_WRITE_NEGOTIATOR": "bob@pool"}, ""),
    ],
)
def test_levels_imply_others_and_denial_wins(knobs, expected):
    assert levels(**knobs) == set(expected.split())


def test_daemon_falls_back_to_write_only_with_legacy_semantics():
    assert "DAEMON" in levels(ALLOW_WRITE="*", LEGACY_ALLOW_SEMANTICS="TRUE") - levels(ALLOW_WRITE="*")


def test_the_two_names_of_the_pool_user_stand_for_each_other():
    assert levels("condor_pool@pool", ALLOW_READ="condor@pool") == {"READ"}
    assert levels("condor_pool@pool", ALLOW_READ="condor@pool", USE_POOL_USERNAME_EQUIVALENT="false") == set()


@pytest.mark.parametrize(
    ("knob", "value", "advice"),
    [
        ("SEC_READ_ENCRYPTION", "maybe", "REQUIRED, PREFERRED"),
        ("SEC_DEFAULT_AUTHENTICATION_METHODS", "KERBEROS, munge", "add one of IDTOKENS"),
        ("SEC_CLIENT_CRYPTO_METHODS", "BLOWFISH,3DES", "add AES"),
        ("SEC_CLIENT_NEGOTIATION", "NEVER", "set OPTIONAL"),
        ("SEC_DEFAULT_SESSION_DURATION", "a day", "a number"),
        ("SEC_USE_FAMILY_SESSION", "perhaps", "true or false"),
        ("SEC_TOKEN_REVOCATION_EXPR", "jti ==", "does not parse"),
        ("SEC_TOKEN_BLACKLIST_EXPR", "jti ==", "does not parse"),
        ("SEC_TOKEN_REVOCATION_EXPR", 'sub == "jos\udce9"', "does not parse"),
        ("SEC_DEFAULT_SESSION_DURATION", "une journ\udce9e", "a number"),
        ("DENY_WRITE", "+staff", "list its members"),
    ],
)
def test_a_bad_setting_is_named_and_the_old_ones_stay(knob, value, advice):
    state = security()
    before = state.settings

    with pytest.raises(SettingError, match=f"{knob}.*{advice}"):
        state.reconfigure((STRICT | {knob: value}).get)

    assert state.settings is before


@pytest.mark.parametrize(
    ("text", "value"), [("Yes", True), ("!true", False), ("true && 2 > 1", True), ("1 - 1", False)]
)
def test_a_switch_may_be_an_expression(text, value):
    assert security(SEC_USE_FAMILY_SESSION=text).settings.use_family is value


@pytest.mark.parametrize("ours", Wish)
@pytest.mark.parametrize("theirs", Wish)
def test_wishes_are_reconciled_as_stock_does(ours, theirs):
    policy = read_policy(Knobs({"SEC_DEFAULT_AUTHENTICATION": ours.name.lower()}.get), Level.READ)
    request = Ad.of(Authentication=theirs.name, AuthMethods="FS")

    if {ours, theirs} == {Wish.NEVER, Wish.REQUIRED}:
        with pytest.raises(Refused):
            reconcile(policy, ["FS"], request)
    else:
        skipped = Wish.NEVER in (ours, theirs) or ours == theirs == Wish.OPTIONAL
        assert reconcile(policy, ["FS"], request).methods == (() if skipped else ("FS",))


def test_a_map_file_is_read_as_people_save_it(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a").write_text("SSL /^.CN=(\\w+)$/i \\1@any\n")
    lines = ["\ufeff# users", "", '  ssl\t"/CN=Ann \\"A\\""  ann@pool ', "@include more", "* a.c abc"]
    (tmp_path / "map").write_bytes("\r\n".join(lines).encode())

    users = MapFile(Knobs({}.get), "MAP", tmp_path / "map")

    assert [users.map("SSL", name) for name in ('/CN=Ann "A"', "/cn=bob", "x")] == ["ann@pool", "bob@any", None]
    assert [users.map("*", name) for name in ("a.c", "abc")] == ["abc", None]


@pytest.mark.parametrize("line", ["SSL ann", "SSL /(/ ann"])
def test_a_line_of_a_map_that_stock_passes_over_is_named_and_the_others_count(line):
    knobs = Knobs({}.get)

    assert MapFile(knobs, "MAP", f"# users\n{line}\nSSL bob b").map("SSL", "bob") == "b"
    assert [text[:26] for _, text in knobs.warnings] == ["MAP: line 2 is passed over"]


def test_a_pattern_that_only_stock_can_read_is_refused_because_a_later_line_would_take_its_place():
    with pytest.raises(SettingError, match="MAP: line 1"):
        MapFile(Knobs({}.get), "MAP", "SSL /\\Qbanned\\E/ nobody\nSSL /.*/ trusted")


def test_a_faulty_pattern_in_latin_1_is_passed_over():
    assert MapFile(Knobs({}.get), "MAP", "SSL /CN=Jos\udce9)/ jose\nSSL bob b").map("SSL", "bob") == "b"


@pytest.mark.parametrize("claims", [{"sub": "jos\udce9"}, {"\ud800": "ann"}, {"sub": "ann", "jti": 10**30}])
def test_a_token_that_the_revocation_expression_cannot_read_is_revoked(claims):
    keyring = Keyring(Knobs({"SEC_TOKEN_REVOCATION_EXPR": 'sub =?= "bob"'}.get))

    assert keyring.objection_to({"sub": "josé"}) is None
    assert keyring.objection_to(claims) == "SEC_TOKEN_REVOCATION_EXPR revokes it"


def test_pcres_classes_and_named_groups_are_read():
    users = MapFile(Knobs({}.get), "MAP", r"SSL /^(?<user>[[:alpha:]]+)[[:digit:]]\z/ \1")
    assert [users.map("SSL", name) for name in ("ann7", "a]7")] == ["ann", None]


def test_an_absent_map_file_maps_nobody():
    settings = security(CERTIFICATE_MAPFILE="/nonexistent").settings

    assert settings.mapped_user("SSL", "/CN=ann") is None
    assert "/nonexistent is passed over and maps nobody: No such file" in settings.knobs.warnings[0].text


def test_a_netgroup_admits_nobody_and_the_other_entries_count():
    assert [levels(ALLOW_READ=entries) for entries in ("+staff", "+staff, ann@pool")] == [set(), {"READ"}]


def test_frequent_ads_share_an_administration_key_for_a_minute(monkeypatch):
    ours, keys = security(SEC_ENABLE_REMOTE_ADMINISTRATION=True), set()
    for second in range(180):
        monkeypatch.setattr("time.time", lambda second=second: second)
        keys.add(ours.admin_capability([1]))

    assert len(keys) == 3
