"""Writing the report, and opening and scrolling it in headless Chromium."""

import os
import shutil

from playwright.sync_api import sync_playwright

from bench.harness import DATA, LARGE, SMALL, connect, report, timed, trace, under

FRAMES_PER_SECOND = """async () => {
    const start = await new Promise(requestAnimationFrame);
    let now = start;
    for (let frame = 0; frame < 300; frame++) {
        scroller.scrollTop += 9001;
        now = await new Promise(requestAnimationFrame);
    }
    return 300_000 / (now - start);
}"""


def write(records: int, repeats: int) -> float:
    db, path = connect(), trace(records)
    sql = f"COPY (FROM tt.report('{path}', '{path.with_name('model.gguf')}')) TO '{DATA}/report.html' (FORMAT blob)"
    return timed(lambda: db.execute(sql).fetchall(), repeats)[0]


def run() -> None:
    under(f"Writing the report, {SMALL:,} records", write(SMALL, 3), 2000)
    report(f"Writing the report, {LARGE:,} records", f"{write(LARGE, 1):,.0f} ms")
    megabytes = (path := DATA.resolve() / "report.html").stat().st_size / 1e6
    report("Its size", f"{megabytes:.1f} MB", "", "under 15 MB", megabytes < 15)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        ).new_page()
        ms, _ = timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector("body[aria-busy=false]")), 3)
        under("Opening it", ms, 3000)
        page.locator("#scroller").scroll_into_view_if_needed()
        rate = page.evaluate(FRAMES_PER_SECOND)
        report("Scrolling all its ops", f"{rate:.1f} frames a second", "", "60", round(rate) >= 60)
