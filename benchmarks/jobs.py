"""The jobs of a workload, and a usage history that gives its submitters unequal priorities."""

import random
from collections.abc import Iterator

from benchmarks.workloads import LICENCES, PROJECTS, SITES, Workload
from negotiator.lab.layout import DOMAIN

_REQUESTS_PER_CLUSTER = 100


def submit_descriptions(workload: Workload, slots: int, submitter: int) -> Iterator[str]:
    """One submitter's jobs. Each line of a queue statement is a request of its own."""
    rng, project = random.Random(f"jobs{submitter}"), PROJECTS[submitter % len(PROJECTS)]
    group, wants_gpu = workload.group(submitter), submitter % 12 == 5
    terms = [
        "stringListMember(TARGET.Site, MY.DesiredSites)",
        'regexp("^(AlmaLinux|Rocky)[89]$", TARGET.OpSysAndVer)',
        f'TARGET.HasSingularity =?= true && stringListMember("{project}.{DOMAIN}", TARGET.CvmfsRepos)',
        f'TARGET.Machine =!= "node{rng.randrange(100):05}.a.{DOMAIN}"',
        'TARGET.Microarch >= "x86_64-v3"',
    ]
    requirements = " && ".join(rng.sample(terms, rng.choice([1, 2, 2, 3])))
    rank = rng.choice(["0", "TARGET.KFlops", "TARGET.Memory", f'100 * (TARGET.Site == "{rng.choice(SITES)}")'])
    sizes = [
        f"{rng.choice([1, 1, 2, 4]) if group else 1} {rng.choice([512, 1024, 2000, 2048, 4096, 8000])}"
        f" {1_000_000 + 1024 * request} {3600 * rng.choice([1, 4, 12, 24, 48])}"
        for request in workload.requests(submitter)
    ]
    commands = {
        "executable": "/bin/true",
        "transfer_executable": "false",
        "should_transfer_files": "yes",
        "accounting_group_user": f"user{submitter:03}",
        "accounting_group": group,
        "concurrency_limits": rng.choice(LICENCES) if group and submitter % 4 == 0 else None,
        "request_gpus": "1" if wants_gpu else None,
        "request_cpus": "$(job_cpus)",
        "request_memory": "$(job_memory)",
        "request_disk": "$(job_disk)",
        "MY.MaxRuntime": "$(job_runtime)",
        "MY.ProjectName": f'"{project}"',
        "MY.DesiredSites": f'"{",".join(rng.sample(SITES, 8))}"',
        "requirements": "TARGET.GPUs_Capability >= 7.5" if wants_gpu else requirements,
        "rank": rank,
    }
    if workload.gpus:
        wish = (
            f"Capability >= {rng.choice([7.0, 8.0, 8.9])} && GlobalMemoryMb >= $(job_memory) * {rng.randrange(2, 10)}"
        )
        commands |= {"request_gpus": "1", "require_gpus": wish, "requirements": None}
    if workload.own_lists:
        for _ in sizes:
            hosts = (f"node{number:05}.{SITES[number % 36 % 12][-1].lower()}" for number in rng.sample(range(250), 20))
            names = ", ".join(f'"slot1@{host}.{DOMAIN}"' for host in hosts)
            own = commands | {"requirements": f"!member(TARGET.Name, {{{names}}})"}
            yield "\n".join([*(f"{n} = {t}" for n, t in own.items() if t and "$(" not in t), "queue\n"])
        return
    queue = f"queue {workload.jobs_per_request(slots)} job_cpus,job_memory,job_disk,job_runtime from ("
    head = [f"{name} = {text}" for name, text in commands.items() if text]
    for first in range(0, len(sizes), _REQUESTS_PER_CLUSTER):
        yield "\n".join([*head, queue, *sizes[first : first + _REQUESTS_PER_CLUSTER], ")\n"])


def accountant_log(workload: Workload, slots: int, now: int) -> str:
    rng = random.Random("priorities")
    records = ["101 Accountant. * *", f"103 Accountant. LastUpdateTime {now}"]
    for submitter in range(workload.submitters):
        key = f"Customer.{workload.submitter_name(submitter)}"
        priority = rng.uniform(0.5, 1.5) * slots / workload.submitters
        records += [f"101 {key} * *", f"103 {key} Priority {priority:.3f}", f"103 {key} PriorityFactor 1000.0"]
    return "\n".join(records) + "\n"
