import csv

import numpy as np
import openpyxl
import pytest
from assess_files import write_text

from rsseg.assess.area_table import read_official_areas
from rsseg.errors import InputError
from rsseg.products.tables import write_csv, write_summary

SPELLINGS = {
    "clean": "class,area_ha\nRừng,1234.5\nWater,765.5\n",
    "semicolons": "class;area (ha, 2020)\r\nRừng;1234,5\r\nWater;765,5\r\n",
    "thousands": 'class,area_ha\nRừng,"1,234.5"\nWater,765.5\n',
    "european thousands": "class\tarea_ha\nRừng\t1.234,5\nWater\t765,5\n",
    "spaces and units": "class; area\nRừng ; 1\u00a0234,5 ha\nWater; 765,5 ha\n",
    "title, gaps and total": "Classes, area in ha\n\nclass,area_ha\n,\nRừng,1234.5\n\nWater,765.5\nTotal,2000\n",
    "unnamed total and footnote": "class,area_ha\nRừng,1234.5\nWater,765.5\n,2000\nSource: the ministry\n",
    "vietnamese": "\ufeffSTT;Loại đất;Diện tích (ha);Tỷ lệ (%)\n"
    "1;Rừng;1234,5;61,7\n2;Water;765,5;38,3\n;Tổng cộng;2000;100\n",
    "square kilometres": "Land use,Area (km²)\nRừng,12.345\nWater,7.655\n",
    "a row of units": "class,area\n,(km2)\nRừng\x00,12.345\nWater,7.655\n",
    "a class in two rows": "name,hectares\nRừng,1000\nWater,765.5\nRỪNG ,234.5\n",
    "rsseg's own": "value,name,pixels,area_ha,share_pct\n1,Rừng,9,1234.5,61.7\n2,Water,5,765.5,38.3\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_table(tmp_path, text):
    table = read_official_areas(write_text(tmp_path / "t.csv", text))
    assert [entry.name for entry in table.classes] == ["Rừng", "Water"]
    assert table.in_hectares
    assert table.amounts == pytest.approx(np.array([[1234.5, 765.5]]))


def test_excels_unicode_text_is_read(tmp_path):
    table = read_official_areas(write_text(tmp_path / "t.txt", "class\tshare\nRừng\t12,5%\nWater\t87,5 %\n", "utf-16"))
    assert (table.classes[0].name, table.in_hectares, table.amounts.tolist()) == ("Rừng", False, [[12.5, 87.5]])


def test_a_workbook_with_a_cover_sheet_and_merged_regions(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Statistical yearbook"])
    sheet = workbook.create_sheet()
    rows = [["North", 41, 1.234], [None, 11, 2], [None, "Total", 3.234], ["South", 11, 4], [None, 41, "-"]]
    for row in [["Table 3"], [], ["District", "Class", "Area (ha)"], *rows]:
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    table = read_official_areas(tmp_path / "t.xlsx")
    assert (table.regions, table.code_of_value) == (("North", "South"), {41: 1, 11: 2})
    assert table.amounts.tolist() == [[1.234, 2], [0, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class;area_ha\nForest;1.234\nWater;765\n", 'line 2: "1.234" is ambiguous'),
        ("class;area_ha\nForest;12.5\nWater;76,5\n", 'line 3: "76,5" under "area_ha" is not a number'),
        ("class,area_ha\nForest,12,5\nWater,7\n", "line 2: it has 3 cells"),
        ("class,area_ha\nForest,n/a\nWater,7\n", 'line 2: "n/a"'),
        ("class,area_ha\nForest,-3\nWater,7\n", "line 2: it needs"),
        ("class,share\nForest,40\nWater,7\n", "sum to 47"),
        ("class,area_2015,area_2020\nForest,4,5\n", r"exactly one column.*area_2015, area_2020"),
        ("year,class,area_ha\n2015,Forest,4\n2020,Forest,5\n", 'also on line 2, with another "year"'),
        ("Forest,4\nWater,5\n", "no header row"),
        ("class,area_ha\n", "no rows"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_official_areas(write_text(tmp_path / "t.csv", text))


def test_a_legacy_encoding_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_official_areas(write_text(tmp_path / "t.csv", "class,area_ha\nForêt,4\n", "cp1252"))


def test_names_stay_text_in_a_spreadsheet_and_come_back_as_typed(tmp_path):
    names = ["=1+1", "@SUM(A1)", 'a "b", c', "Rừng"]
    write_csv(tmp_path / "t.csv", [("name", "area_ha", "change"), *((name, 2.5, -1.0) for name in names)])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    assert rows[1:3] == [["'=1+1", "2.5", "-1"], ["'@SUM(A1)", "2.5", "-1"]]
    assert [entry.name for entry in read_official_areas(tmp_path / "t.csv").classes] == names


def test_the_summary_names_failed_scenes(tmp_path):
    water = {"value": 1, "name": "Water", "pixels": 10, "area_ha": None, "share_pct": 100.0}
    write_summary(tmp_path / "s.csv", {"a": [water]}, {"b": "all cloud"})
    assert (tmp_path / "s.csv").read_text().splitlines() == [
        "scene,value,name,pixels,area_ha,share_pct,error",
        "a,1,Water,10,,100,",
        "b,,,,,,all cloud",
    ]
