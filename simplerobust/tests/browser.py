"""Opening a report in headless Chromium, which is driven through its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import threading

from simplerobust.tests.needs import require

_OPTIONS = [
    *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"],
    *["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"],
    *["--remote-debugging-pipe", "--window-size=1150,900"],
    *["--no-sandbox"] * (os.geteuid() == 0),
]
_FAULTS = """[
    ...[...document.images].filter(image => !image.naturalWidth).map(image => "broken image: " + image.alt),
    ...(document.documentElement.scrollWidth > innerWidth ? ["wider than the window"] : []),
]"""
_COMPLAINTS = {"Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"}


class _DevTools:
    def __init__(self, process):
        self.process, self.events, self.session, self._unread = process, [], {}, b""

    def receive(self):
        while b"\0" not in self._unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium ended"
            self._unread += chunk
        message, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(message)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": parameters} | self.session).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            pass
        assert "result" in message, message
        return message["result"]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]


def _visit(tools, address, screenshot):
    target = tools.call("Target.createTarget", url="about:blank")
    tools.session = tools.call("Target.attachToTarget", flatten=True, **target)
    for domain in ("Network", "Log", "Runtime", "Page"):
        tools.call(f"{domain}.enable")
    tools.call("Page.navigate", url=address)
    while tools.value("location.protocol + document.readyState") != "file:complete":
        pass
    text, faults = tools.value("document.body.innerText"), tools.value(_FAULTS)
    if screenshot:
        clip = tools.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        picture = tools.call("Page.captureScreenshot", captureBeyondViewport=True, clip=clip)
        screenshot.write_bytes(base64.b64decode(picture["data"]))
    for event in tools.events:
        if event["method"] == "Network.requestWillBeSent":
            url = event["params"]["request"]["url"]
            faults += [f"request: {url}"] * (url != address and not url.startswith("data:"))
        elif event["method"] in _COMPLAINTS:
            faults.append(f"console: {event['params']}")
    return text, faults


def open_report(path, screenshot=None):
    """The page's visible text. Any request, console message, broken image or sideways overflow fails the test."""
    require(shutil.which("chromium"), "Chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", f"--user-data-dir={profile}"]
        with subprocess.Popen([*command, *_OPTIONS], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            watchdog = threading.Timer(120, process.kill)
            watchdog.start()
            try:
                text, faults = _visit(_DevTools(process), path.resolve().as_uri(), screenshot)
            finally:
                process.terminate()
                watchdog.cancel()
    assert not faults, faults
    return text
