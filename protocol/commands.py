"""Command numbers and permission levels."""

from enum import Enum, IntEnum


class Level(Enum):
    ALLOW = "ALLOW"
    READ = "READ"
    WRITE = "WRITE"
    NEGOTIATOR = "NEGOTIATOR"
    ADMINISTRATOR = "ADMINISTRATOR"
    CONFIG = "CONFIG"
    DAEMON = "DAEMON"
    ADVERTISE_STARTD = "ADVERTISE_STARTD"
    ADVERTISE_SCHEDD = "ADVERTISE_SCHEDD"
    ADVERTISE_MASTER = "ADVERTISE_MASTER"
    CLIENT = "CLIENT"  # what we ask of a daemon that we connect to

    @property
    def implied(self) -> frozenset["Level"]:
        """The levels that a holder of this one has, itself included."""
        if self in (Level.ALLOW, Level.CLIENT):
            return frozenset({self})
        weaker = {Level.ADMINISTRATOR: Level.WRITE, Level.DAEMON: Level.WRITE, Level.READ: Level.ALLOW}
        return weaker.get(self, Level.READ).implied | {self}


class Command(IntEnum):
    UPDATE_STARTD_AD = 0
    QUERY_STARTD_ADS = 5
    QUERY_SCHEDD_ADS = 6
    QUERY_STARTD_PVT_ADS = 10
    UPDATE_SUBMITTOR_AD = 11
    QUERY_SUBMITTOR_ADS = 12
    INVALIDATE_STARTD_ADS = 13
    UPDATE_NEGOTIATOR_AD = 49
    QUERY_NEGOTIATOR_ADS = 50
    INVALIDATE_NEGOTIATOR_ADS = 51
    QUERY_MULTIPLE_ADS = 53
    QUERY_MULTIPLE_PVT_ADS = 54
    CCB_REQUEST = 68
    CCB_REVERSE_CONNECT = 69
    MERGE_STARTD_AD = 73
    SHARED_PORT_CONNECT = 75
    SHARED_PORT_PASS_SOCK = 76
    UPDATE_ACCOUNTING_AD = 77
    QUERY_ACCOUNTING_ADS = 78
    INVALIDATE_ACCOUNTING_ADS = 79

    NEGOTIATE = 416
    NO_MORE_JOBS = 418
    JOB_INFO = 419
    RESCHEDULE = 421
    END_NEGOTIATE = 425
    MATCH_INFO = 440
    SET_PRIORITY = 449
    GET_PRIORITY = 451
    CONFIG_VAL = 457
    RESET_USAGE = 458
    SET_PRIORITYFACTOR = 459
    RESET_ALL_USAGE = 460
    GET_RESLIST = 463
    PERMISSION_AND_AD = 472
    REJECTED_WITH_REASON = 476
    DELETE_USER = 482
    SET_ACCUMUSAGE = 494
    SET_BEGINTIME = 495
    SET_LASTTIME = 496
    GET_PRIORITY_ROLLUP_BEFORE_24 = 512
    GET_PRIORITY_ROLLUP = 514
    QUERY_JOB_ADS = 516
    SEND_RESOURCE_REQUEST_LIST = 518
    SET_CEILING = 525
    SET_FLOOR = 530
    MANAGE_CEILING = 532
    MANAGE_FLOOR = 533
    MANAGE_PRIORITY_FACTOR = 534

    DC_RAISESIGNAL = 60000
    DC_CONFIG_PERSIST = 60002
    DC_CONFIG_RUNTIME = 60003
    DC_RECONFIG = 60004
    DC_OFF_GRACEFUL = 60005
    DC_OFF_FAST = 60006
    DC_CONFIG_VAL = 60007
    DC_CHILDALIVE = 60008
    DC_AUTHENTICATE = 60010
    DC_NOP = 60011
    DC_RECONFIG_FULL = 60012
    DC_FETCH_LOG = 60013
    DC_INVALIDATE_KEY = 60014
    DC_OFF_PEACEFUL = 60015
    DC_SET_PEACEFUL_SHUTDOWN = 60016
    DC_TIME_OFFSET = 60017
    DC_PURGE_LOG = 60018
    DC_NOP_READ = 60020
    DC_NOP_WRITE = 60021
    DC_NOP_NEGOTIATOR = 60022
    DC_NOP_ADMINISTRATOR = 60023
    DC_NOP_OWNER = 60024
    DC_NOP_CONFIG = 60025
    DC_NOP_DAEMON = 60026
    DC_NOP_ADVERTISE_STARTD = 60027
    DC_NOP_ADVERTISE_SCHEDD = 60028
    DC_NOP_ADVERTISE_MASTER = 60029
    DC_SEC_QUERY = 60040
    DC_SET_FORCE_SHUTDOWN = 60041
    DC_OFF_FORCE = 60042
    DC_SET_READY = 60043
    DC_QUERY_INSTANCE = 60045

    # Our own, above every range that HTCondor uses.
    EXPLAIN = 91001
    GET_CYCLE_STATUS = 91002
    GET_RECORDING = 91003


# Orders without a payload. No encrypted packet follows them, so resuming a session for one proves nothing.
BARE_ORDERS = frozenset(
    {
        Command.RESET_ALL_USAGE,
        Command.DC_RECONFIG,
        Command.DC_RECONFIG_FULL,
        Command.DC_OFF_GRACEFUL,
        Command.DC_OFF_FAST,
        Command.DC_OFF_PEACEFUL,
        Command.DC_OFF_FORCE,
        Command.DC_SET_PEACEFUL_SHUTDOWN,
        Command.DC_SET_FORCE_SHUTDOWN,
    }
)


def command_name(number: int) -> str:
    try:
        return Command(number).name
    except ValueError:
        return f"command {number}"
