import pytest

from negotiator.lab.errors import LabError
from negotiator.lab.importing import history
from negotiator.lab.importing.ad_files import read_ads
from negotiator.lab.importing.omissions import Omissions
from negotiator.lab.scenarios.table import read_table, write_table

AD = 'Owner = "ann"\nQDate = 100\nJobCurrentStartDate = 130\nCompletionDate = 190\nRequestCpus = 2\nProcId = {}\n'
SWF = "; A comment\n1 0 5 100 4 -1 -1 4 600 2048 1 7 1 1 1 1 -1 -1 extra columns\n"
SWF += "2 9 -1 -1 1 -1 -1 1 60 -1 5 7 1 1 1 1 -1 -1\n"
TABLE = "submitter,arrival,seconds,cpus,limits\nann,0,60,2,\ng.bob,1.5,30,1,lic:2\n"


@pytest.fixture
def file(tmp_path):
    def written(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return written


def jobs_in(file, omissions):
    return list(history.from_ads(read_ads(file, omissions), "AllowedJobDuration", omissions))


@pytest.mark.parametrize("separator", ["\n", "\n\n\n", "*** Offset = 0 ClusterId = 1\n"])
@pytest.mark.parametrize("saved", [str, str.lower, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_job_keeps_its_times_and_requests_however_the_file_was_saved(file, separator, saved):
    jobs = jobs_in(file(saved(separator.join([AD.format(0), AD.format(1)]))), Omissions())

    assert [(job.submitter, job.at, job.recorded_start, job.seconds, job.step.cpus) for job in jobs] == [
        ("ann", 100, 130, 60, 2)
    ] * 2


def test_a_malformed_line_is_named_and_costs_only_its_ad(file):
    omissions = Omissions()

    jobs = jobs_in(file(f"{AD.format(0)}\n{AD.format(1)}what is this\n\n{AD.format(2)}\n"), omissions)

    assert len(jobs) == 2 and omissions.notes[0].endswith(
        "file:14: `what is this` is no `Name = value`, so its ad is left out"
    )


def test_so_is_an_ad_that_is_not_json(file):
    omissions, ad = Omissions(), '{\n"Owner": "a", "QDate": 1, "JobCurrentStartDate": 2, "CompletionDate": 9\n}'

    jobs = jobs_in(file(f'[\n{ad}\n,\n{{\n"Owner": oops\n}}\n,\n{ad}\n]\n'), omissions)

    assert len(jobs) == 2 and "file:7: the ad is not JSON" in omissions.notes[0]


def test_a_trace_gives_cores_bound_and_memory_and_names_what_it_leaves_out(file):
    omissions = Omissions()

    (job,) = history.from_swf(file(SWF + "3 x\n"), with_memory=True, omissions=omissions)

    assert (job.submitter, job.recorded_start, job.step.cpus, job.step.bound, job.step.memory) == (
        "user7",
        5,
        4,
        600,
        8,
    )
    assert omissions.jobs.total() == 1 and "file:4: the line should have 18 numbers" in omissions.notes[0]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";"),
        lambda text: "My jobs\n\n" + text.replace(",", "\t").replace("arrival", " Arrival ") + "\t\t\n",
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace(",2,", ",2.0,"),
    ],
)
def test_a_table_reads_the_same_as_a_spreadsheet_saves_it(file, tmp_path, saved):
    jobs = read_table(file(TABLE))
    write_table(tmp_path / "again", jobs)

    assert read_table(file(saved(TABLE))) == read_table(tmp_path / "again") == jobs
    assert [(job.at, job.step.cpus, job.step.limits) for job in jobs] == [(0, 2, ""), (1.5, 1, "lic:2")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", '"1,5"', "file:3: arrival is `1,5`"),
        ("cpus", "cores", "file:1: the column `cores` is unknown"),
        ("ann", "a n", "file:2: submitter should be a name"),
        ("ann", "Total", "file:2: this looks like a row of totals"),
        ("60,2", "60,0", "file:2: cpus should be greater"),
        ("seconds", "length", "no header line names the column `seconds`"),
    ],
)
def test_a_wrong_table_is_refused_with_its_line(file, old, new, message):
    with pytest.raises(LabError, match=message):
        read_table(file(TABLE.replace(old, new)))
