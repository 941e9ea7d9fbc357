"""The live page in Chromium and Firefox. Playwright cannot drive a stock Firefox."""

import gc
import http.server
import shutil
import threading
import warnings

import pytest

from tests.review.conftest import MARKUP

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys

BROWSERS = {
    "chromium": (
        webdriver.Chrome,
        webdriver.ChromeOptions,
        webdriver.ChromeService,
        "chromedriver",
    ),
    "firefox": (
        webdriver.Firefox,
        webdriver.FirefoxOptions,
        webdriver.FirefoxService,
        "geckodriver",
    ),
}
TIMEOUT_SECONDS = 60


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def get_text(self, selector):
        return self.find_element(selector).get_property("textContent").strip()

    def evaluate_script(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def wait_until(self, expression):
        from selenium.webdriver.support.wait import WebDriverWait

        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.02)
        wait.until(lambda _: self.evaluate_script(expression))

    def open_url(self, url, width=1280):
        # Unlike a window, a viewport can be as narrow as a phone.
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle, viewport={"width": width, "height": 800}
        )
        self.driver.get(url)

    def trigger_navigation(self, trigger, selector=".plot .area"):
        """Call ``trigger``, and wait until the next page has drawn ``selector``."""
        self.evaluate_script("window.isPrevious = true")
        trigger()
        self.wait_until(f"!window.isPrevious && document.querySelector('{selector}')")

    def click_and_load(self, selector, *expected):
        self.trigger_navigation(self.find_element(selector).click, *expected)

    def press_keys(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def move_focus(self, selector, backwards=False):
        for _ in range(60):
            if self.evaluate_script(f"document.activeElement.matches('{selector}')"):
                return
            actions = webdriver.ActionChains(self.driver, duration=0)
            if backwards:
                actions.key_down(Keys.SHIFT)
            actions.send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
        pytest.fail(f"The Tab key does not reach {selector}.")


@pytest.fixture(scope="module", params=BROWSERS)
def page(request):
    driver_type, options_type, service_type, driver_name = BROWSERS[request.param]
    names = [request.param, f"{request.param}-esr", f"{request.param}-browser"]
    binary, driver_path = (
        next(filter(None, map(shutil.which, names)), None),
        shutil.which(driver_name),
    )
    if not (binary and driver_path):
        pytest.skip(f"{request.param} or {driver_name} is not installed")
    options = options_type()
    options.binary_location, options.enable_bidi = binary, True
    options.add_argument("--headless")
    if request.param == "chromium":
        options.add_argument("--no-sandbox")  # It is Playwright's default too, and needed as root.
    # With explicit paths, Selenium downloads nothing.
    driver = driver_type(options, service_type(driver_path))
    yield Page(driver)
    # Selenium leaves geckodriver's response to its shutdown request unclosed.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        driver.quit()
        gc.collect()


@pytest.mark.parametrize("width", [1280, 360])
def test_every_action_by_pointer(page, client, tmp_path, width):
    page.open_url(client.url, width)
    page.wait_until("document.querySelector('#question .area path')")
    first_question = page.get_text("#question-id")
    assert first_question.startswith(MARKUP) and MARKUP in page.get_text("#question .note")
    page.find_element("#name").send_keys(MARKUP)
    page.click_and_load("#question .primary")
    assert page.get_text("#status") == f"Named {first_question} “{MARKUP}”. No series moved."
    assert page.get_text("#question-id") != first_question
    page.click_and_load("#known-names button")
    assert page.get_text("h1").endswith("in 2 clusters")
    assert page.get_text("#status").endswith("20 series moved.")
    assert page.get_text("#changes td").startswith(MARKUP)
    page.trigger_navigation(page.driver.refresh)
    assert len(client.session.history.actions) == 2
    assert page.evaluate_script(
        "[innerWidth, document.documentElement.scrollWidth <= innerWidth]"
    ) == [width, True]
    assert page.evaluate_script("document.images.length") == 0
    assert page.evaluate_script("document.querySelectorAll('.plot:not(:has(.area))').length") == 0

    page.click_and_load("#cluster-0 .split button")
    assert page.get_text("h1").endswith("in 3 clusters")
    page.click_and_load("#merge button")
    assert page.get_text("#error") == "Select at least two clusters to merge."
    for checkbox in page.driver.find_elements("css selector", "[type=checkbox]")[1:]:
        checkbox.click()
    page.click_and_load("#merge button")
    assert page.get_text("h1").endswith("in 2 clusters")
    page.click_and_load("#groupings button")
    assert page.get_text("#groupings button") == "In use" and MARKUP not in page.get_text(
        "#clusters"
    )
    page.click_and_load("#undo")
    assert MARKUP in page.get_text("#clusters")
    page.click_and_load("#save")
    assert page.get_text("#save") == "Saved" and (tmp_path / "model.npz").exists()


def test_every_action_by_keyboard(page, client):
    def submit_form(selector, *keys, backwards=False):
        page.move_focus(selector, backwards)
        page.trigger_navigation(lambda: page.press_keys(*keys, Keys.ENTER))
        page.wait_until("document.activeElement.matches('[autofocus]')")
        return page.evaluate_script("document.activeElement.id")

    page.open_url(client.url)
    assert submit_form("#name", "shop") == "name"
    assert submit_form("#skip") == "name"
    assert submit_form("#cluster-1 .rename [name=name]", "home") == "status"
    submit_form("#cluster-0 .split button")
    for cluster in (2, 3):
        page.move_focus(f"#cluster-{cluster} [type=checkbox]")
        page.press_keys(Keys.SPACE)
    submit_form("#merge button")
    submit_form("#groupings button")
    kinds = [action.kind for action in client.session.history.actions]
    assert kinds == ["name", "skip", "rename", "split", "merge", "alternative"]
    submit_form("#undo", backwards=True)
    assert len(client.session.history.actions) == 5


def test_any_series_can_be_named_in_the_full_report(page, client):
    page.open_url(client.url)
    page.click_and_load("nav [href=report]", "#rows tr")
    page.find_element("#rows [data-row='7']").click()
    page.trigger_navigation(
        lambda: page.find_element("#example-name").send_keys("shop", Keys.ENTER), "#status"
    )
    assert page.get_text("#status").startswith(f"Named {MARKUP} #7 “shop”.")


def test_a_page_of_another_origin_can_neither_post_nor_frame(page, client):
    class OtherSite(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            fields = '<input name="revision" value="0"><input name="action" value="save">'
            form = f'<form method="post" action="{client.url}">{fields}<button></button></form>'
            self.wfile.write(f'{form}<iframe src="{client.url}"></iframe>'.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.serve_forever, args=[0.02], daemon=True).start()
        page.open_url(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    page.driver.switch_to.frame(0)
    assert page.driver.find_elements("css selector", "#question") == []
    page.driver.switch_to.default_content()
    page.click_and_load("button", "pre")
    assert "403: The Origin header" in page.get_text("body") and not client.session.is_saved
    page.open_url(client.url.removesuffix("/") + "x/")
    assert "403: The token" in page.get_text("body")
