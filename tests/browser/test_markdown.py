"""Markdown as models write it."""

import gzip

import pytest
from playwright.async_api import expect

from tests.browser.pages import answer, say
from tests.browser.showcase import LESSON, MARKDOWN, inspect
from tests.support.node import BUNDLES

DRAW = """(chat, [text, isStreaming]) => {
    // A hidden page reveals nothing gradually.
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    const turns = chat.shadowRoot.querySelector(".turns");
    const view = turns.querySelector("#drawn")
        ?? turns.appendChild(document.createElement("thinkwire-markdown"));
    view.id = "drawn";
    view.content = [text, isStreaming];
}"""


async def draw(page, text, is_streaming=False):
    await page.locator("thinkwire-chat").evaluate(DRAW, [text, is_streaming])
    return page.locator("#drawn")


async def test_what_only_looks_like_markup_stays_as_it_was_written(page):
    for text in [
        "2*3*4 = 24",
        "x**2 + y**2 and (a+b)*(c+d)*e",
        "It costs $5 and $10, or $5-$10, or US$5/$6.",
        "Set $HOME and $PATH, then ${A}/${B}.",
        "Open main.py and snake_case_name.",
        "An unclosed $$ is text.",
    ]:
        drawn = await draw(page, text)
        await expect(drawn).to_have_text(text)
        await expect(drawn.locator("em, strong, a, thinkwire-maths")).to_have_count(0)


async def test_markup_is_drawn_as_the_model_meant(page):
    for text, selector, wanted in [
        ("**提醒：**明天下雨。", "strong", ["提醒："]),
        ("**2*3*4** is *big*, **B**old", "strong, em", ["2*3*4", "big", "B"]),
        ("| a |\n|---|\n| one<br>two<BR/>three |", "td br", ["", ""]),
        ("`<br>`", "code", ["<br>"]),
        ("- [ ] open\r\n- [x] done", "li:has(:checked)", ["done"]),
        ("See https://example.com/a_b?c=1.", "a", ["https://example.com/a_b?c=1"]),
        ("见https://example.com/a。然后", "a", ["https://example.com/a"]),
        ("$a*b + c*d$", "mi", list("abcd")),
        (r"So \[ \frac{-b}{2a} \] and \(x\).", "mfrac, .display + thinkwire-maths", ["−b2a", "x"]),
        ("Then:\n$$\na\n=\nb\n- c\n$$\nDone.", ".display mi", list("abc")),
        (r"$\frac{a$", "thinkwire-maths", [r"$\frac{a$"]),
        ("```Python\ndef f(): pass\n```", ".hljs-keyword", ["def", "pass"]),
        ("```nonesuch\n<b>\n```", "pre", ["<b>"]),
    ]:
        await expect((await draw(page, text)).locator(selector)).to_have_text(wanted)


async def test_each_block_has_its_own_direction(page):
    drawn = await draw(
        page, "In English.\n\nGit يقبل الخيار --force و `-f` هنا.\n\n- واحد\n- اثنان"
    )
    directions = "blocks => blocks.map((block) => getComputedStyle(block).direction)"
    assert await drawn.locator("> *").evaluate_all(directions) == ["ltr", "rtl", "rtl"]
    await expect(drawn.locator("p [dir=ltr]")).to_have_text(["--force", "-f"])


async def test_half_written_syntax_does_not_flicker(page):
    for text, shown in [
        ("Some **bold", "Some bold"),
        ("Run `ls", "Run ls"),
        ("See [the guide](https://exa", "See the guide"),
        ("A list:\n-", "A list:"),
        ("Before.\n\n| a | b |\n|--", "Before."),
        ("Before.\n\n$$\n\\frac{a", "Before."),
    ]:
        drawn = await draw(page, text, is_streaming=True)
        await expect(drawn).to_have_text(shown)
        await expect(drawn.get_by_role("heading")).to_have_count(0)


async def test_a_long_list_and_a_long_code_block_stay_whole_while_they_grow(page):
    items, code = "1. an item of the list\n" * 400, "let x = compute(1, 2);\n" * 900
    for end in range(0, len(items), 2300):
        drawn = await draw(page, items[: end + 2300], is_streaming=True)
    await expect(drawn.locator("ol")).to_have_count(1)
    await expect(drawn.locator("li")).to_have_count(400)
    for end in range(0, len(code), 2300):
        await draw(page, f"{items}\n```js\n{code[: end + 2300]}", is_streaming=True)
    await expect(drawn.locator(".hljs-keyword")).to_have_count(900)
    assert await drawn.locator("pre").text_content() == code


async def test_a_finished_code_block_can_be_scrolled_and_copied_while_text_streams_below(page):
    text = f"```\n{'wide ' * 200}\n```\n\nBelow"
    drawn = await draw(page, text, is_streaming=True)
    await drawn.locator("pre").evaluate("pre => pre.scrollLeft = 300")
    await drawn.locator(".copy").hover()
    await page.mouse.down()
    for more in (" it", " it.\n\nAnd", " it.\n\nAnd\n\nmore"):
        await draw(page, text + more, is_streaming=True)
    await page.mouse.up()
    assert await page.evaluate("navigator.clipboard.readText()") == "wide " * 200 + "\n"
    assert await drawn.locator("pre").evaluate("pre => pre.scrollLeft") == 300


@pytest.mark.parametrize("step", [1, 7])
async def test_streamed_markdown_ends_up_as_it_would_have_been_drawn_at_once(page, step):
    text = f"{MARKDOWN}\n- a\n\n- b\n\n{LESSON}"
    if step > 1:
        text += (
            f"\n\n{'word ' * 1500}\n\n```\n{'x' * 81}\n"
            + "x\n" * 6000
            + "```\n\n[r]\n\n.\n\n[r]: /x"
        )
    streamed, whole = await page.evaluate(
        """async ([text, step]) => {
            const create = () => document.createElement("thinkwire-markdown");
            const [streamed, whole] = [create(), create()];
            document.body.append(streamed, whole);
            Object.defineProperty(document, "hidden", { value: true });
            for (let n = 1; n < text.length; n += step) streamed.content = [text.slice(0, n), true];
            streamed.content = whole.content = [text, false];
            const isDone = (view) => view.querySelector(".hljs-keyword")
                && !view.querySelector("thinkwire-maths:not(:has(math))");
            do await new Promise((resolve) => setTimeout(resolve, 200));
            while (![streamed, whole].every(isDone));
            return [streamed, whole].map((view) => view.innerHTML.replace(/<!--.*?-->/g, ""));
        }""",
        [text, step],
    )
    assert streamed == whole


async def test_the_heavy_libraries_come_only_when_an_answer_needs_them(page):
    scripts = []
    page.on("request", lambda r: r.url.endswith(".js") and scripts.append(r.url.split("/chat/")[1]))
    await page.reload()
    await say(page, "Plain **words**, at $5.")
    await expect(answer(page).locator("strong")).to_have_text("words")
    assert scripts == ["thinkwire.js"]
    assert len(gzip.compress((BUNDLES / "thinkwire.js").read_bytes(), 6)) < 100_000
    await say(page, "lesson")
    await expect(answer(page).locator("math")).to_have_count(6)
    await answer(page).locator(".hljs-keyword").first.wait_for()
    assert sorted(scripts) == ["highlight.js", "thinkwire.js", "typeset.js"]
    root, inside = [await answer(page).locator(s).bounding_box() for s in ("msqrt", "msqrt msup")]
    assert inside["x"] - root["x"] > 8, "The root has its sign."
    await page.set_viewport_size({"width": 1000, "height": 1100})
    await inspect(page, "lesson")
    await page.set_viewport_size({"width": 375, "height": 1100})
    await inspect(page, "lesson-phone")
    assert await page.locator(".scroller").evaluate("e => e.scrollWidth <= e.clientWidth")


async def test_hostile_markdown_stays_text_and_loads_nothing(page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    hostile = (
        "<script>document.title='owned'</script> <img src=x onerror=\"document.title='owned'\">\n\n"
        "![leak](/leak?secret) [a](javascript:alert(1)) [b](JaVa&#x53;cript:alert(1)) "
        '[c](data:text/html,x) <a href=x>d</a>\n\n```"><img src=/leak>\n</code>\n```'
    )
    await say(page, hostile)
    await expect(answer(page)).to_contain_text("<script>document.title")
    await expect(answer(page).locator("pre")).to_have_text("</code>")
    await expect(page.locator(".turns").locator("img, script, iframe")).to_have_count(0)
    await expect(answer(page).locator("a")).to_have_text(["Image: leak"])
    assert await page.title() == "Chat" and not [url for url in requests if "leak" in url]
