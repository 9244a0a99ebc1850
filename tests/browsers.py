"""Chromium and Firefox, where they and their drivers are installed."""

import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver

_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser"), "chromedriver"),
    "firefox": (("firefox", "firefox-esr"), "geckodriver"),
}
BROWSERS = list(_PROGRAMS)


@contextmanager
def open_browser(name):
    """Yield it, with a list of the errors and messages that its pages give."""
    names, driver_name = _PROGRAMS[name]
    program, driver = next(filter(None, map(shutil.which, names)), None), shutil.which(driver_name)
    if not (program and driver):
        pytest.skip(f"{name} and {driver_name} are not both on PATH")
    if name == "firefox":
        options, start, service = webdriver.FirefoxOptions(), webdriver.Firefox, webdriver.FirefoxService(driver)
        options.set_preference("network.dns.disabled", True)
    else:
        options, start, service = webdriver.ChromeOptions(), webdriver.Chrome, webdriver.ChromeService(driver)
        for argument in ("--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"):
            options.add_argument(argument)
    options.add_argument("--headless")
    options.binary_location, options.enable_bidi = program, True
    with start(options=options, service=service) as browser:
        problems = []
        browser.script.add_javascript_error_handler(problems.append)
        browser.script.add_console_message_handler(problems.append)
        yield browser, problems
