import shutil

import pytest

BROWSER = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")


@pytest.fixture
def page(finished):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page, problems = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request))
        page.goto(finished.report.as_uri())
        page.wait_for_selector("#viewer-stage canvas")
        yield page
        browser.close()
    assert not problems


def canvases(page):
    return page.eval_on_selector_all("#viewer-stage canvas", "all => all.map(canvas => canvas.toDataURL())")


def test_viewer_works_by_keyboard_and_mouse(page):
    page.focus("#viewer-stage")
    start = before = canvases(page)
    assert len(set(start)) == 4
    for key in ("+", "+", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
        assert not set(before) & set(before := canvases(page)), key
    assert "box: [12, 12, 30, 30]" in page.inner_text("#viewer-crop")
    pane = page.locator("#viewer-stage canvas").first
    pane.drag_to(pane, source_position={"x": 20, "y": 20}, target_position={"x": 60, "y": 60})
    assert not set(before) & set(canvases(page))
    page.keyboard.press("0")
    assert canvases(page) == start
    page.keyboard.press("e")
    assert [old == new for old, new in zip(start, canvases(page), strict=True)] == [True, False, False, False]
    page.keyboard.press("e")

    page.select_option("#viewer-mode", "swipe")
    page.focus("#viewer-split")
    strip = "canvas => canvas.getContext('2d').getImageData(10, 0, 600, 8).data.join()"
    page.keyboard.press("Home")
    right = page.eval_on_selector("#viewer-stage canvas", strip)
    page.keyboard.press("End")
    assert page.eval_on_selector("#viewer-stage canvas", strip) != right
    page.select_option("#viewer-left", "MFCN")
    assert page.eval_on_selector("#viewer-stage canvas", strip) == right


def test_tables_sort_and_the_page_fits_a_phone(page):
    page.locator("#table-quality thead button", has_text="PSNR").first.press("Enter")
    assert page.locator("#table-quality td:first-child").all_inner_texts()[-1] == "Bicubic"
    page.keyboard.press("Enter")
    assert page.locator("#table-quality td:first-child").all_inner_texts()[0] == "Bicubic"
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
