"""Reading a report that is open in a browser."""

import csv
import io


def download(page, section):
    page.evaluate("window.saved = null")
    page.click(f"#{section} button:text('CSV')")
    return list(csv.DictReader(io.StringIO(page.evaluate("saved.text()"), newline="")))


def sql_of(page, section):
    return page.text_content(f"#{section} pre")


def sections(page):
    return page.evaluate("[...document.querySelectorAll('section')].map((section) => section.id)")


def point_at(page, byte):
    """In the heatmap of `support.small`'s file."""
    canvas = page.locator("#heatmap canvas").first
    line, part = divmod(byte / 6000 * 20, 1)
    return canvas, {"x": 62 + part * (canvas.bounding_box()["width"] - 62), "y": line * 19 + 9}


def colours(canvas, left, height):
    """Of its pixels from `left` on, down to `height`."""
    read = "(canvas, [left, height]) => [...new Set(new Uint32Array(canvas.getContext('2d').getImageData(left, 0, canvas.width - left, height).data.buffer))]"
    return [tuple(pixel.to_bytes(4, "little")[:3]) for pixel in canvas.evaluate(read, [left, height])]


def retype(page, field, text):
    """In Firefox, `fill` adds to the number that is there."""
    page.press(field, "Control+a")
    page.keyboard.type(text)
