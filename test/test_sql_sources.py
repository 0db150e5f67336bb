"""The rules for writing a macro, checked on the text of sql/."""

import re

import pytest

from support.host import ROOT, rows

LAYERS = ["base", "inputs", "model", "analyses", "pictures", "guide"]
TEXTS = {f"{path.parent.name}/{path.stem}": path.read_text() for path in (ROOT / "sql").glob("*/*.sql")}
SOURCES = {file: re.sub(r"--.*", "", text) for file, text in sorted(TEXTS.items())}
HOMES = {name: file for file, sql in SOURCES.items() for name in re.findall(r"MACRO tt\.main\.(\w+)", sql)}


def test_every_file_is_loaded(db):
    loaded = rows(db, "SELECT function_name FROM duckdb_functions() WHERE database_name = 'tt'")
    assert {name for (name,) in loaded} == set(HOMES)


@pytest.mark.parametrize("file", SOURCES)
def test_a_file_names_what_it_calls_and_calls_only_downwards(file):
    named = re.findall(r"\w+/\w+", re.search(r"-- Needs:.*(\n--   .*)*", TEXTS[file])[0])
    called = {HOMES[name] for name in re.findall(r"tt\.main\.(\w+)", SOURCES[file])} - {file}
    assert sorted(named) == sorted(called)
    assert all(LAYERS.index(other.split("/")[0]) <= LAYERS.index(file.split("/")[0]) for other in called)


@pytest.mark.parametrize(
    "file", ["hotness", "importance", "affinity", "heatmaps", "reuse", "caches", "budgets", "comparisons"]
)
def test_analyses_of_experts_know_nothing_of_ops(file):
    assert re.findall(r"src\w*|operation_type|_tt_folded_ops", SOURCES[f"analyses/{file}"]) == []


@pytest.mark.parametrize("file", SOURCES)
def test_no_cte_can_hide_a_users_table(file):
    code = re.sub(r"'[^']*'", "", SOURCES[file])
    ctes = re.findall(r"(\w+) AS (?:MATERIALIZED )?\(\s*(?:SELECT|FROM|WITH)", code)
    assert [name for name in ctes if not name.startswith("_tt_")] == []


def test_no_parameter_can_replace_a_column(db, here):
    readers = ["read_tensor_trace('small.bin')", "read_memory_map('map.json')"]
    columns = {row[0] for reader in readers for row in rows(db, f"DESCRIBE FROM {reader}")}
    for source in SOURCES.values():
        for name, parameters, body in re.findall(r"MACRO ([\w.]+)\((.*?)\) AS(.*?);\n", source, re.DOTALL):
            for parameter in re.findall(r"(?:^|,)\s*(\w+)", parameters):
                assert parameter not in columns, name
                # Once a macro has made such a column, a bare mention after that would be the parameter.
                later = re.split(
                    rf"\bAS {parameter}\b", re.sub(r"'.*?'|tt\.main\.\w+\(.*?\)", "", body), maxsplit=1
                )[1:]
                assert not re.search(rf"(?<![.\w])(?<!AS ){parameter}\b", "".join(later)), (name, parameter)
