from negotiator.cli.check_config import examine
from negotiator.config.config import Config


def test_what_the_daemon_would_log_is_a_warning_once_and_is_not_printed(capsys):
    knobs = {"SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, MUNGE", "NEGOTIATOR_MATCH_EXPRS": "Site"}

    findings = examine(Config(knobs | {"NEGOTIATOR_INTERVAL": "soon"}))

    assert findings.warnings == [
        "SEC_DEFAULT_AUTHENTICATION_METHODS lists MUNGE, which this negotiator lacks and skips",
        "NEGOTIATOR_MATCH_EXPRS names Site, which is not defined",
    ]
    assert capsys.readouterr().out == ""


def test_a_wrong_default_log_size_is_named_and_hides_no_other_mistake():
    findings = examine(Config({"MAX_DEFAULT_LOG": "big", "NEGOTIATOR_HTTP_ADDRESS": "80"}))

    assert {error.split()[0] for error in findings.errors} == {"MAX_DEFAULT_LOG", "NEGOTIATOR_HTTP_ADDRESS"}
