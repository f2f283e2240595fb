"""Each map is counted once and its tables are written once; what a rerun needs is never in the user's files."""

import json
import shutil
from collections import Counter

import pandas
import pytest
from running import config, delivered, scene
from synthetic import write_raster

import rsseg
from rsseg.pipeline import outputs
from rsseg.pipeline.folder import OutputFolder, Record, claim


@pytest.fixture
def settings(tmp_path):
    """Two dates of one place whose truths differ, so that the batch's matching of clusters is not each scene's own."""
    truth = scene(tmp_path / "a.tif")
    scene(tmp_path / "b.tif", truth % 4 + 1, seed=1)
    return config(
        tmp_path,
        "?.tif",
        reference=str(write_raster(tmp_path / "truth.tif", truth)),
        products=["report"],
        sites={"couple_dates": False},
    )


@pytest.fixture
def work(monkeypatch):
    """How often each costly step has been done."""
    calls = Counter()

    def spy(name):
        real = getattr(outputs, name)
        monkeypatch.setattr(outputs, name, lambda *arguments: calls.update([name]) or real(*arguments))

    for name in ("write_maps", "count_map", "write_tables"):
        spy(name)
    return calls


def test_nothing_is_done_twice_and_a_rerun_writes_only_the_pooled_tables(settings, work):
    first = rsseg.run(settings)
    assert work == {"write_maps": 2, "count_map": 2, "write_tables": 3}
    for name, report in first.reports.items():
        assert json.loads((first.output / name / "report.json").read_bytes()) == report
    assert list(first.pooled) == ["areas", "difference_rate", "accuracy", "notes"]
    assert "tally" not in first.reports["a"]

    work.clear()
    files = delivered(first.output)
    assert rsseg.run(settings) == first
    assert work == {"write_tables": 1}
    assert delivered(first.output) == files


def test_a_report_that_the_user_has_edited_is_neither_read_nor_lost(settings):
    first = rsseg.run(settings)
    (first.output / "a/report.json").write_text("mine")
    assert rsseg.run(settings).reports == first.reports
    with pytest.raises(rsseg.OutputError, match="has been edited"):
        rsseg.run(settings | {"reference": None})
    assert (first.output / "a/report.json").read_text() == "mine"


@pytest.mark.parametrize("damage", ["", "[]", '{"maps": 1}'])
def test_damaged_counts_are_made_again_from_the_map(settings, work, damage):
    first = rsseg.run(settings)
    next(first.output.glob(".rsseg/counts/*")).write_text(damage)
    work.clear()
    assert rsseg.run(settings) == first
    assert work == {"count_map": 1, "write_tables": 1}


def test_a_stop_after_any_change_to_a_record_resumes_to_the_same_files(settings, tmp_path, monkeypatch):
    settings |= {"inputs": settings["inputs"][0].replace("?", "a"), "compute": {"workers": 1}}
    output = rsseg.run(settings).output
    expected = delivered(output)
    write = OutputFolder._write

    def stopped_after(changes):
        remaining = iter(range(changes))

        def stopping(folder, record):
            write(folder, record)
            if next(remaining, None) is None:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(OutputFolder, "_write", stopping)
            try:
                rsseg.run(settings | {"min_area_ha": 5})
            except KeyboardInterrupt:
                return True
        return False

    changes = 0
    while stopped_after(changes):
        rsseg.run(settings)
        assert delivered(output) == expected, changes
        changes += 1
    assert changes > 5


def as_first_released(output):
    """Such a folder kept its counts in each report.json, and its page among the whole run's files."""
    shutil.rmtree(output / ".rsseg/counts")
    with claim(output) as folder:
        for group, into in [("tables/a", "a"), ("tables/b", "b"), ("run", ".")]:
            with folder.scratch() as staged:
                record = folder.records[group]
                for name in record.files:
                    shutil.copy(output / name, staged)
                if group == "run":
                    shutil.copy(output / "report.html", staged)
                    folder.withdraw("report")
                else:
                    report = json.loads((staged / "report.json").read_bytes())
                    (staged / "report.json").write_text(json.dumps(report | {"tally": {}}))
                folder.publish(Record(group, "an older key", record.facts), staged, into)


def test_a_folder_of_the_first_release_is_brought_up_to_date_without_painting(settings, work):
    output = rsseg.run(settings).output
    expected = delivered(output)
    as_first_released(output)
    work.clear()
    rsseg.run(settings)
    assert delivered(output) == expected and not work["write_maps"]


@pytest.mark.parametrize("has_counts", [True, False])
def test_an_earlier_scene_keeps_its_rows_in_the_summary(settings, has_counts):
    output = rsseg.run(settings).output
    expected = pandas.read_csv(output / "summary.csv")
    if not has_counts:
        as_first_released(output)
    (output / "a/report.json").write_text("mine")
    only_b = {"inputs": settings["inputs"][0].replace("?", "b"), "model": output / "model.rsseg"}
    assert "from an earlier run" in " ".join(rsseg.run(settings | only_b).notes)
    found = pandas.read_csv(output / "summary.csv")
    pandas.testing.assert_frame_equal(found[found.scene == "a"], expected[expected.scene == "a"])
    assert found.scene.equals(expected.scene)
