"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import select
import subprocess

from support.harness import wait_for

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # CI runs as root, and the browser opens only our own files
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
PATIENCE_S = 120
IS_LOADED = "location.protocol == 'file:' && document.readyState == 'complete'"


class Browser:
    def __init__(self, program, profile):
        # Chromium takes commands on descriptor 3 and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]
        self.process = subprocess.Popen(
            [*shell, program, *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.unread, self.events, self.last_id = b"", [], 0

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "Chromium hangs"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has gone"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, tab=None, **params):
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": params}
        self.process.stdin.write(
            json.dumps(command | ({"sessionId": tab} if tab else {})).encode() + b"\0"
        )
        while (message := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def close(self):
        self.process.stdin.close()  # which makes it quit
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
            self.process.stdout.close()


class Tab:
    def __init__(self, browser, path, width=1200, scheme="light"):
        assert path.exists()
        self.browser, self.url = browser, path.as_uri()
        self.target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self.target, flatten=True)
        self.id = attached["sessionId"]
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.resize(width)
        self.prefer(scheme)
        self.call("Page.navigate", url=self.url)
        wait_for(lambda: self.evaluate(IS_LOADED), PATIENCE_S)

    def call(self, method, **params):
        return self.browser.call(method, self.id, **params)

    def events(self, method):
        mine = [event for event in self.browser.events if event.get("sessionId") == self.id]
        return [event["params"] for event in mine if event["method"] == method]

    def evaluate(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="node.textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {expression})")

    def text(self, selector):
        return "\n".join(self.each(selector))

    def point_at(self, node):
        self.evaluate(f"{node}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{node}.getBoundingClientRect().toJSON()")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def resize(self, width):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def print(self):
        return base64.b64decode(self.call("Page.printToPDF")["data"])

    @property
    def complaints(self):
        kinds = "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"
        return [event for kind in kinds for event in self.events(kind)]

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self.events("Network.requestWillBeSent")]
        return [url for url in urls if url != self.url and not url.startswith("data:")]

    def close(self):
        self.browser.call("Target.closeTarget", targetId=self.target)
