"""Make report.png, the README's picture, from the page that `abstain demo` writes.

Run: python -m docs.images.make_report_picture (needs the dev extra, and chromium on PATH)
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from abstain.cli.app import run
from tests.report.browser import chromium, find_chromium

WIDTH, COLOURS = 1160, 96


def main() -> None:
    if find_chromium() is None:
        sys.exit("This needs chromium on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()):
            if status := run(["demo", "-o", folder]):
                sys.exit(status)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": WIDTH, "height": 800})
            page.goto(Path(folder, "report.html").as_uri())
            last = page.locator("#trade-off").bounding_box()
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 12}
            shot = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True)))
    picture = shot.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    picture.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main()
