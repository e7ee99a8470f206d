"""One round trip in Firefox, which Playwright drives only in a build of its own."""

import asyncio
import subprocess

from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from tests.browser.pages import mounted
from tests.support.servers import process, program, serving

PAGE = """<!doctype html>
<script src="/chat/thinkwire.js"></script><thinkwire-chat></thinkwire-chat>
<script type="module">
  const root = document.querySelector("thinkwire-chat").shadowRoot;
  async function find(selector, text = "") {
    for (;; await new Promise((resolve) => setTimeout(resolve, 50))) {
      const all = [...root.querySelectorAll(selector)];
      const found = all.findLast((element) => element.textContent.includes(text));
      if (found) return found;
    }
  }
  async function say(text) {
    const box = await find(".dock textarea");
    box.value = text;
    box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  }
  const report = (body) => fetch("/report", { method: "POST", body });
  onerror = report;
  onunhandledrejection = ({ reason }) => report(reason);
  await say("choose");
  (await find(".card button", "7.4")).click();
  const { textContent } = await find(".answer", "7.4");
  await find("button", "Regenerate");
  await say("lesson");
  const { height } = (await find("mfrac")).getBoundingClientRect();
  const keyword = await find(".hljs-keyword", "def");
  report(`${textContent.trim()}, ${keyword.textContent}, ${height > 20}`);
</script>"""
# It must reach nothing but our server.
PREFERENCES = """
    user_pref("network.proxy.type", 1);
    user_pref("network.proxy.http", "127.0.0.1");
    user_pref("network.proxy.http_port", PORT);
    user_pref("network.proxy.ssl", "127.0.0.1");
    user_pref("network.proxy.ssl_port", PORT);
    user_pref("network.proxy.failover_direct", false);
    user_pref("network.proxy.allow_bypass", false);
    user_pref("network.dns.disabled", true);
    user_pref("network.captive-portal-service.enabled", false);
    user_pref("network.connectivity-service.enabled", false);
"""


async def test_a_question_an_answer_maths_and_code(hub, tmp_path):
    async def report(request):
        reports.put_nowait((await request.body()).decode())
        return Response()

    reports, app = asyncio.Queue(), mounted(hub)
    app.routes.append(Route("/", lambda _: HTMLResponse(PAGE)))
    app.routes.append(Route("/report", report, methods=["POST"]))
    firefox = program("firefox-esr", "apt-get install firefox-esr")
    async with serving(app) as client:
        (tmp_path / "user.js").write_text(PREFERENCES.replace("PORT", str(client.base_url.port)))
        command = [firefox, "--headless", "--no-remote", "--profile", tmp_path, client.base_url]
        with process(command, env={"HOME": str(tmp_path)}, stderr=subprocess.DEVNULL):
            assert await asyncio.wait_for(reports.get(), 90) == "Got: 7.4, def, true"
