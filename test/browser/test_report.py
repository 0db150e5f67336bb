"""The report in headless Chromium, on the runs of `support.small`."""

import csv
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import small
from support.host import one, rows


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "these tests need Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def report(browser, db, here):
    """Opens a report. No test may cause a console message, a dialog or a request."""
    page, complaints = browser.new_page(viewport={"width": 1300, "height": 1000}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:", "blob:")) or complaints.append(request),
    )

    def open_report(trace="small.bin", model="map.json", baseline=None):
        (here / "report.html").write_bytes(
            one(db, "FROM tt.report(?, ?, baseline := ?)", trace, model, baseline)
        )
        page.goto((here / "report.html").as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        return page

    yield open_report
    page.close()
    assert complaints == []


def download(page, section):
    with page.expect_download() as saved:
        page.click(f"#{section} button:text('CSV')")
    with open(saved.value.path(), newline="") as file:
        return list(csv.DictReader(file))


def point_at(page, byte):
    canvas = page.locator("#heatmap canvas").nth(1)
    line, part = divmod(byte / 6000 * 20, 1)
    return canvas, {"x": 62 + part * (canvas.bounding_box()["width"] - 62), "y": line * 19 + 9}


def test_scrubbing_and_filtering(report):
    page = report()
    expect(page.locator("#summary")).to_contain_text("count 4 decode passes of 6")
    expect(page.locator(".finding")).to_have_count(2)
    page.fill("#from", "3")
    expect(page.locator("#status")).to_have_text("Pass 3: decode, token 2")
    expect(page.locator("#rows .op").first).to_contain_text("GET_ROWS")
    page.fill("#to", "5")
    page.select_option("#layer", "1")
    page.select_option("#type", "MUL_MAT_ID")
    listed = download(page, "ops")
    assert [op["entry_id"] for op in listed] == ["58", "60", "74", "76", "90", "92"]
    assert [listed[0][key] for key in ("bytes_read", "start_ms", "duration_us")] == ["400", "0.31", "1"]
    heat = {
        row["tensor_name"]: (row["selected_accesses"], row["run_accesses"])
        for row in download(page, "heatmap")
    }
    assert (heat["blk.1.ffn_up_exps.weight[3]"], heat["output.weight"]) == (("1", "2"), ("0", "4"))


def test_the_sql_beside_each_view_gives_its_numbers(report, db):
    page = report(baseline="other.bin")
    canvas, position = point_at(page, 2250)
    page.click("#all-passes")
    canvas.click(position=position)
    answers = {}
    for section in ("summary", "heatmap", "ops", "experts", "caches", "flame", "layers"):
        statements = db.extract_statements(page.inner_text(f"#{section} pre"))
        answers[section] = [db.execute(statement).fetchall() for statement in statements]
        assert all(answers[section]), section
    assert [int(op["entry_id"]) for op in download(page, "ops")] == sorted(
        row[1] for row in answers["ops"][0]
    )
    assert [int(row["selected_accesses"]) for row in download(page, "heatmap")] == [
        row[7] for row in answers["heatmap"][0]
    ]


def test_clicks_go_both_ways(report):
    page = report()
    canvas, position = point_at(page, 2250)
    page.locator("#rows .op").nth(3).click()
    expect(canvas).to_have_attribute(
        "aria-label", re.compile(r"Lit: blk.0.ffn_up_exps.weight\[0\], .*\[1\]$")
    )
    page.click("#all-passes")
    canvas.click(position=position)
    expect(page.locator("#tooltip")).to_contain_text("expert 1, 100 B, 3 accesses")
    expect(page.locator("#op-count")).to_have_text("4 selected ops read blk.0.ffn_up_exps.weight[1].")
    page.click("#clear")
    expect(page.locator("#op-count")).to_contain_text("96 selected ops")


def test_zoom_pan_and_theme(report):
    page = report()
    canvas, position = point_at(page, 3000)
    canvas.hover(position=position)
    page.mouse.wheel(0, -300)
    expect(canvas).to_have_attribute("aria-label", re.compile("of 2.21 kB from byte 1896"))
    page.mouse.down()
    canvas.hover(position={**position, "y": position["y"] - 38})
    page.mouse.up()
    expect(canvas).to_have_attribute("aria-label", re.compile("of 2.21 kB from byte 2117"))
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")


def test_scrolling_reaches_the_last_op(report, db, synthetic):
    page = report(synthetic, synthetic.parent / "model.gguf")
    page.click("#all-passes")
    page.evaluate("scroller.scrollTop = 1e9")
    last = one(db, "SELECT max(entry_id) FROM read_tensor_trace(?)", synthetic)
    expect(page.locator("#rows .op").last).to_contain_text(f"{last:,}")
    expect(page.locator("#rows .op")).to_have_count(16)


def test_a_baseline_stands_beside_the_run(report):
    page = report("other.bin", baseline="small.bin")
    expect(page.locator("#summary tr", has_text="p50_token_ms").locator("td")).to_have_text(
        ["p50_token_ms", "0.015", "0.03", "2"]
    )
    expect(page.locator("canvas")).to_have_count(6)


def test_hostile_names_stay_text(report, db, here):
    page = report(*small.write_hostile(here))
    assert small.HOSTILE in page.locator("#rows .op").nth(6).text_content()
    assert download(page, "ops")[6]["dst_name"] == f"'{small.HOSTILE}"
    assert rows(db, page.inner_text("#ops pre"))
    page.locator("iframe").scroll_into_view_if_needed()
    graph = page.frame_locator("iframe")
    graph.locator("#frames g", has_text="decode (").click()
    expect(graph.locator("#unzoom")).to_be_visible()
    assert (page.title(), page.locator("img").count(), graph.locator("img").count()) == (
        "Tensor trace report",
        1,
        0,
    )


@pytest.mark.parametrize(
    ("trace", "text"),
    [
        ("dense", "logs no experts"),
        ("experts_only", "experts_only"),
        ("prompt_only", "1 prompt passes"),
        ("empty", "has no records"),
    ],
)
def test_thin_traces_say_what_they_lack(report, trace, text):
    expect(report(f"{trace}.bin").locator("main")).to_contain_text(text)


def test_layer_sections_show_statistics_where_there_are_some(report):
    page = report("recorded.bin")
    page.click("#layers summary:has-text('Layer 1')")
    expect(page.locator("#layers details[open] summary")).to_contain_text("first NaN")
    expect(page.locator("#layers details[open] tr:has-text('first_nan_op')")).to_contain_text(
        "ffn_moe_down-1"
    )
    expect(report().locator("#layers")).not_to_contain_text("output_rms")


def test_the_flame_graph_fills_its_frame_and_zooms(report):
    page = report()
    (frame := page.locator("#flame iframe")).scroll_into_view_if_needed()
    root, decode = (
        frame.content_frame.locator(f"#frames g:has(title:text-matches('^{name} ')) rect")
        for name in ("all", "decode")
    )
    expect(frame.content_frame.locator("body > svg")).not_to_have_attribute("width", re.compile("."))
    assert decode.bounding_box()["width"] < root.bounding_box()["width"] > 0.9 * frame.bounding_box()["width"]
    decode.click(position={"x": 200, "y": 5})
    assert decode.bounding_box()["width"] == pytest.approx(root.bounding_box()["width"], abs=1)
