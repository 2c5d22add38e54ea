"""Every knob of the negotiator: stock's, with stock's defaults, and our own."""

STOCK_DEFAULTS = {
    # Accounting
    "ACCOUNTANT_DATABASE_FILE": "",
    "ACCOUNTANT_LOCAL_DOMAIN": "",
    "DEFAULT_PRIO_FACTOR": "1000",
    "MAX_ACCOUNTANT_DATABASE_SIZE": "1000000",
    "NEGOTIATOR_ADVERTISE_ACCOUNTING": "true",
    "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES": "false",
    "NEGOTIATOR_USE_SLOT_WEIGHTS": "true",
    "NICE_USER_PRIO_FACTOR": "1e10",
    "PRIORITY_HALFLIFE": "86400",
    "REMOTE_PRIO_FACTOR": "1e7",
    "SLOT_WEIGHT": "Cpus",
    "FORCE_NEGOTIATOR_SLOT_WEIGHT": "false",
    "SPOOL": "",
    # Concurrency
    "CONCURRENCY_LIMIT_DEFAULT": "2308032",
    "CONCURRENCY_LIMIT_DEFAULT_<prefix>": "",
    "<name>_LIMIT": "",
    # Collector
    "COLLECTOR_HOST_FOR_NEGOTIATOR": "",
    "NEGOTIATOR_SLOT_CONSTRAINT": "",
    "NEGOTIATOR_SUBMITTER_CONSTRAINT": "",
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT": "",
    "GROUP_DYNAMIC_MACH_CONSTRAINT": "",
    "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD": "0",
    "MATCH_WORKING_CM_SLOTS": "false",
    "STARTD_AD_REEVAL_EXPR": "",
    "NEGOTIATOR_CLASSAD_USER_MAP_NAMES": "",
    # Daemon
    "NEGOTIATOR_NAME": "",
    "NEGOTIATOR_UPDATE_INTERVAL": "300",
    "NEGOTIATOR_UPDATE_AFTER_CYCLE": "false",
    "NEGOTIATION_CYCLE_STATS_LENGTH": "3",
    "NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE": "false",
    # Protocol
    "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": "true",
    "NEGOTIATOR_TIMEOUT": "30",
    "NEGOTIATOR_SOCKET_CACHE_SIZE": "500",
    "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE": "200",
    "USE_RESOURCE_REQUEST_COUNTS": "true",
    "NEGOTIATOR_PREFETCH_REQUESTS": "true",
    "NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME": "60",
    "NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT": "",
    "NEGOTIATOR_JOB_CONSTRAINT": "",
    "NEGOTIATOR_INFORM_STARTD": "false",
    "NEGOTIATOR_USE_NONBLOCKING_STARTD_CONTACT": "true",
    "NEGOTIATOR_MATCH_EXPRS": "",
    "<match_expression>": "",
    "USE_GLOBAL_JOB_PRIOS": "false",
    # Autocluster
    "REMOVE_SIGNIFICANT_ATTRIBUTES": "CpusUsage,DiskUsage,GPUsUsage,MemoryUsage,ResidentSetSize",
    "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX": "^Slot[0-9]*_",
    "STARTD_JOB_ATTRS": "",
    "STARTD_JOB_EXPRS": "",
    "SYSTEM_STARTD_JOB_ATTRS": (
        "ImageSize, ExecutableSize, JobUniverse, NiceUser, CPUsUsage, ResidentSetSize, ProportionalSetSizeKb, "
        "MemoryUsage, DiskUsage, StdoutMtime, StderrMtime, ScratchDirFileCount"
    ),
    # Timing
    "NEGOTIATOR_INTERVAL": "60",
    "NEGOTIATOR_MIN_INTERVAL": "5",
    "NEGOTIATOR_CYCLE_DELAY": "20",
    "NEGOTIATOR_MAX_TIME_PER_CYCLE": "1200",
    "NEGOTIATOR_MAX_TIME_PER_SCHEDD": "120",
    "NEGOTIATOR_MAX_TIME_PER_SUBMITTER": "60",
    "NEGOTIATOR_MAX_TIME_PER_PIESPIN": "120",
    # Matching
    "NEGOTIATOR_PRE_JOB_RANK": (
        "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory"
    ),
    "NEGOTIATOR_POST_JOB_RANK": (
        "(RemoteOwner =?= UNDEFINED) * (ifthenElse(isUndefined(KFlops), 1000, Kflops) - SlotID - "
        "1.0e10*(Offline=?=True))"
    ),
    "NEGOTIATOR_IGNORE_JOB_RANKS": "false",
    "NEGOTIATOR_IGNORE_USER_PRIORITIES": "false",
    "NEGOTIATOR_MATCHLIST_CACHING": "true",
    "NEGOTIATOR_DEPTH_FIRST": "false",
    "NEGOTIATOR_NUM_THREADS": "1",
    "STRICT_CLASSAD_EVALUATION": "false",
    "CLAIM_PARTITIONABLE_LEFTOVERS": "",
    "MODIFY_REQUEST_EXPR_REQUESTCPUS": "quantize(RequestCpus,{1})",
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": "quantize(RequestMemory,{128})",
    # Preemption
    "NEGOTIATOR_CONSIDER_PREEMPTION": "true",
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "false",
    "PREEMPTION_REQUIREMENTS": "False",
    "PREEMPTION_RANK": "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)",
    "PREEMPTION_REQUIREMENTS_STABLE": "true",
    "PREEMPTION_RANK_STABLE": "true",
    "ALLOW_PSLOT_PREEMPTION": "false",
    "NEGOTIATOR_CROSS_SLOT_PRIOS": "false",
    "STARTD_RESOURCE_PREFIX": "",
    # Groups
    "GROUP_NAMES": "",
    "GROUP_QUOTA_<group>": "",
    "GROUP_QUOTA_DYNAMIC_<group>": "",
    "GROUP_ACCEPT_SURPLUS": "false",
    "GROUP_ACCEPT_SURPLUS_<group>": "",
    "GROUP_AUTOREGROUP": "false",
    "GROUP_AUTOREGROUP_<group>": "",
    "GROUP_PRIO_FACTOR_<group>": "0",
    "GROUP_SORT_EXPR": (
        'ifThenElse(AccountingGroup=?="<none>",3.4e+38,ifThenElse(GroupQuota>0,GroupResourcesInUse/GroupQuota,3.3e+38))'
    ),
    "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": "3",
    "HFS_MAX_ALLOCATION_ROUNDS": "3",
    "GROUP_QUOTA_ROUND_ROBIN_RATE": "1.0e100",
    "HFS_ROUND_ROBIN_RATE": "",
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "true",
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": "true",
    "NEGOTIATOR_USE_WEIGHTED_DEMAND": "true",
    # Testing
    "INSERT_NEGOTIATOR_CYCLE_TEST_DURATION": "0",
    "NEG_SLEEP": "0",
}
"""Empty where there is no default, or where it comes from another knob. `<...>` stands for a name."""

OWN_DEFAULTS = {
    "NEGOTIATOR_CLAIM_LEASE": "60",
    "NEGOTIATOR_REFILL_INTERVAL": "0.25",
    "NEGOTIATOR_RESERVATIONS": "true",
    "NEGOTIATOR_MAX_RESERVED_FRACTION": "0.1",
    "NEGOTIATOR_JOB_RUN_TIME": "AllowedJobDuration ?: AllowedExecuteDuration",
    "NEGOTIATOR_SLOT_CLASS": "",
    "NEGOTIATOR_SINGLE_JOB_MATCHES": "true",
    "NEGOTIATOR_FOLLOW_UP_TIME": "60",
    "NEGOTIATOR_MATCH_TIMEOUT": "120",
    "NEGOTIATOR_REFUSAL_BACKOFF": "120",
    "NEGOTIATOR_HTTP_ADDRESS": "",
    "NEGOTIATOR_LOG_FORMAT": "text",
}

DEFAULTS = STOCK_DEFAULTS | OWN_DEFAULTS

PER_GROUP_PREFIXES = sorted(
    (knob.removesuffix("<group>") for knob in DEFAULTS if knob.endswith("<group>")), key=len, reverse=True
)
"""Longest first, because GROUP_QUOTA_DYNAMIC_ also begins with GROUP_QUOTA_."""

MAP_NAMES = "NEGOTIATOR_CLASSAD_USER_MAP_NAMES"
GROUP_PREFIX = "GROUP_PREFIX"
FACTOR_AUTHORIZATION = "PRIORITY_FACTOR_AUTHORIZATION"

WITHOUT_MEANING = {
    "NEGOTIATOR_MAX_TIME_PER_PIESPIN": "there are no pie spins",
    "NEGOTIATOR_MATCHLIST_CACHING": "what is cached never changes a decision",
    "NEGOTIATOR_NUM_THREADS": "slots are matched by columns, in one thread",
    "PREEMPTION_REQUIREMENTS_STABLE": "every victim is tested again before it is taken",
    "PREEMPTION_RANK_STABLE": "every victim is ranked again before it is taken",
    "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": "slots are granted one at a time, so unused quota flows on at once",
    "HFS_MAX_ALLOCATION_ROUNDS": "slots are granted one at a time, so unused quota flows on at once",
    "GROUP_QUOTA_ROUND_ROBIN_RATE": "groups always take turns one grant at a time",
    "HFS_ROUND_ROBIN_RATE": "groups always take turns one grant at a time",
    "NEGOTIATOR_USE_WEIGHTED_DEMAND": "demand is measured from the requests",
    "NEGOTIATOR_PREFETCH_REQUESTS": "requests are always fetched from all schedds at once",
    "NEGOTIATOR_USE_NONBLOCKING_STARTD_CONTACT": "no contact with a startd ever blocks",
    "USE_RESOURCE_REQUEST_COUNTS": "one request always stands for a whole run of like jobs",
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": "the quota of a group that refuses surplus always holds",
    "STARTD_AD_REEVAL_EXPR": "a WantAdRevaluate slot is matched once a cycle, like any other",
}
"""Knobs that steer machinery which this negotiator does not have, and why."""
