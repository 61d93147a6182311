// The console in Chromium, against the real binary.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { shop } from "./shop.mjs";
import { DESKTOP, PHONE, Project, barriers, eventually, launch } from "./stage.mjs";

const CONTRACT = `
[autonomy_boundary]
may_write = ["**"]
may_call = ["mail.*"]

[[mandatory_gates]]
name = "human_approval"
when = ["land", "tool"]
if = "action.kind == 'land' || action.name == 'mail.send'"
`;

const browser = await launch();
after(() => browser.close());

/** A test that also fails if any page had a script error or broke the CSP. `expected` matches complaints that are not faults. */
function scenario(name, body, { files, expected = /^$/ } = {}) {
  test(name, async (context) => {
    const project = new Project(CONTRACT, { files });
    context.after(() => project.close());
    await body(await project.serve());
    assert.deepEqual(project.complaints.filter((text) => !expected.test(text)), []);
  });
}

const sees = (page, text) => page.getByText(text).first().waitFor();
const button = (page, name) => page.getByRole("button", { name });
const isLive = (page) => page.locator("[data-state=live]").waitFor({ state: "attached" });
const scrollsSideways = (page) => page.evaluate("document.documentElement.scrollWidth > screen.width");

scenario("a change is approved by keyboard and lands", async (project) => {
  const page = await project.signIn(browser);
  await sees(page, "Nothing waits for a person");
  const id = project.hold("Greet the world", "echo 'hello world' > greeting.txt");
  await page.locator(`#row-${id}`).waitFor();
  assert.equal(await button(page, "Approve").count(), 0, "a request was put before the reviewer unasked");
  assert.match(await page.title(), /^\(1\) /);

  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.locator("ins", { hasText: "hello world" }).waitFor();
  await isLive(page);
  await page.keyboard.type("rjust a word\n");
  await page.keyboard.press("Escape");
  await page.keyboard.press("a");
  assert.equal(project.read("greeting.txt"), null, "one key decided");
  await page.keyboard.press("Enter");
  await page.locator("#request-meta", { hasText: "landed" }).waitFor();
  await sees(page, "(“just a word”)");
  assert.equal(project.read("greeting.txt"), "hello world\n");

  await isLive(page);
  await page.keyboard.press("?");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).waitFor();
});

scenario("a change that cannot be read can still be rejected", async (project) => {
  const id = project.hold("Greet the world", "echo 'hello world' > greeting.txt");
  spawnSync("find", [project.env.ASSENT_HOME, "-path", "*/blobs/*", "-type", "f", "-delete"]);
  const page = await project.signIn(browser, "reviewer-1");
  await sees(page, "The stored change cannot be read");
  await sees(page, "greeting.txt");
  await button(page, "Reject").click();
  await page.locator("#request-meta", { hasText: "rejected" }).waitFor();
  assert.match(project.assent(["trace", id]), /reviewer-1/);
});

scenario("live updates keep the request, the rows, the text, the focus and the scroll", async (project) => {
  const earlier = await project.call("mail.send", { to: "first@example.com" });
  const id = project.hold("Count", "seq 300 > numbers.txt");
  const page = await project.signIn(browser, "reviewer-1");
  await page.goto(`${project.url}/approvals/${id}`);
  await page.getByLabel("Reason", { exact: true }).fill("half a thou");
  await page.evaluate("scrollTo(0, 900)");
  const places = async () => [await page.locator(`#row-${id}`).boundingBox(), await page.locator("#approve").boundingBox(), await page.evaluate("scrollY")];
  const before = await places();

  await project.post("reviewer-2", `/v1/approvals/${earlier.approval}`, { decision: "reject" });
  const later = await project.call("mail.send", { to: "second@example.com" });
  await page.locator(`#row-${later.approval}`).waitFor();
  await page.locator(`#row-${earlier.approval}.gone`).waitFor();
  assert.deepEqual(await places(), before);
  await page.keyboard.type("ght");

  await project.post("reviewer-2", `/v1/approvals/${id}`, { decision: "reject", reason: "too many" });
  await sees(page, "Rejected by reviewer-2 (“too many”)");
  assert.equal(await page.locator("#approve").isVisible(), false);
  assert.equal(await page.locator("#reason:focus").inputValue(), "half a thought");
});

scenario("a lost connection shows, and so does its return", async (project) => {
  const page = await project.signIn(browser, "a");
  await isLive(page);
  project.server.kill("SIGTERM");
  await project.server.ended;
  await sees(page, "The connection is lost");
  await project.serve();
  const { approval } = await project.call("mail.send");
  await page.locator(`#row-${approval} a`).click();
  await isLive(page);
  assert.equal(await page.locator("#offline").isVisible(), false);
  await sees(page, "Your approval would not count");
  assert.ok(await page.locator("#approve").isDisabled());
  project.assent(["person", "remove", "a"]);
  await sees(page, "You are signed out");
}, { expected: /net::ERR_|text\/event-stream/ });

scenario("on a phone, the brake freezes, resumes and stops a run", async (project) => {
  const run = project.start(project.job("Tick", "while echo tick; do sleep 0.02; done"));
  const moves = (length = run.output.length + 20) => eventually("more ticks", () => run.output.length > length);
  await eventually("a tick", () => run.output.includes("tick\ntick"));
  const page = await project.signIn(browser, "reviewer-1", PHONE);
  await button(page, "Pause all").tap();
  await sees(page, "reviewer-1 paused the project");
  await eventually("the ticks to end", async (length = run.output.length) => (await sleep(700), run.output.length === length));
  await button(page, "Resume").tap();
  await moves();

  await page.getByRole("link", { name: "Runs" }).tap();
  await page.getByRole("link", { name: /running Tick/ }).tap();
  await button(page, "Pause run").tap();
  await page.locator("#run-meta", { hasText: "paused" }).waitFor();
  await page.locator("#brake-run").getByRole("button", { name: "Resume" }).tap();
  await moves();
  await button(page, "Stop run").tap();
  await page.locator("#stop-run").getByLabel("Reason").fill("enough");
  await button(page, "Stop now").tap();
  assert.equal((await run.ended)[0], 77);
  await sees(page, /reviewer-1 stopped the run r\d+ \(enough\)/);
});

scenario("without script, a conflict is explained and the change lands once it is resolved", async (project) => {
  const id = project.hold("Reword", "echo theirs > note.txt");
  project.write("note.txt", "mine\n");
  const page = await project.signIn(browser, "reviewer-1", { ...DESKTOP, javaScriptEnabled: false });
  await button(page, "Approve").click();
  await sees(page, "It conflicts with edits to note.txt");
  assert.equal(project.read("note.txt"), "mine\n");
  project.write("note.txt", "base\n");
  await button(page, "Try to land").click();
  await page.locator("#request-meta", { hasText: `landed${id}` }).waitFor();
  assert.equal(project.read("note.txt"), "theirs\n");

  const { approval } = await project.call("mail.send");
  await page.goto(`${project.url}/approvals/${approval}`);
  await project.post("reviewer-2", `/v1/approvals/${approval}`, { decision: "reject" });
  await page.locator("#reason").fill("looks fine");
  await button(page, "Approve").click();
  await sees(page, "Your answer was not recorded");
  assert.equal(await page.locator("#reason").inputValue(), "looks fine");
}, { files: { "note.txt": "base\n" }, expected: /status of 409/ });

const digest = (text) => createHash("sha512").update(text).digest("base64").replace(/[^a-z0-9]/gi, "");
const [oldKey, newKey] = ["old", "new"].map((seed) => `gh${"p"}_${digest(seed).slice(0, 36)}`);

scenario("an agent's text stays text, and secrets are masked", async (project) => {
  const hostile = `<img src=x onerror=alert(1)>"'><b>\u202e\u200d\u001b${"w".repeat(300)}`;
  const call = await project.call("mail.send", { [hostile]: hostile, nested: [hostile] }, hostile);
  const text = Buffer.from(hostile).toString("base64");
  const landing = project.hold(hostile, `echo ${text} | base64 -d > "$(echo ${text} | base64 -d | head -c 41)"; echo more >> keys.txt`);
  const leak = project.hold("Add a key", `echo token = ${newKey} > new.txt`);
  const page = await project.signIn(browser, "reviewer-1", PHONE);
  const paths = [call.approval, landing].flatMap((id) => [`/approvals/${id}`, `/trace/${id}`, `/ledger/${id.slice(1)}`]);
  for (const path of ["/", "/runs", "/ledger", `/ledger?text=${encodeURIComponent("<img")}`, ...paths]) {
    await page.goto(project.url + path);
    const shown = await page.locator("main").innerText();
    assert.ok(shown.includes("<img src=x onerror=alert(1)>") && shown.includes("U+202E"), path);
    assert.doesNotMatch(await page.content(), /[\u202e\u200d]/, path);
    assert.equal(await page.locator("main :is(img, b)").count(), 0, path);
    assert.equal(await scrollsSideways(page), false, path);
  }
  for (const path of [landing, leak].flatMap((id) => [`/approvals/${id}`, `/approvals/${id}/diff`])) {
    const source = await (await page.request.get(project.url + path)).text();
    assert.ok(source.includes("[redacted]") && !source.includes(oldKey) && !source.includes(newKey), path);
  }
}, { files: { "keys.txt": `token = ${oldKey}\n` } });

scenario("a huge diff says what it leaves out, and a finding leads to its line", async (project) => {
  const id = project.hold("Generate", `seq 50000 > a.txt; seq -s, 2000 >> a.txt; echo token = ${newKey} >> a.txt; printf "\\0" > b.bin`);
  const page = await project.signIn(browser, "reviewer-1");
  await sees(page, /This page shows only lines 1 to 1,000 of 50,00\d/);
  await sees(page, "The content of 1 binary file is not shown");
  await sees(page, "Part of the change is not on this page");
  assert.equal(await page.locator(".line").count(), 1000);
  await page.getByRole("link", { name: "a.txt:50002" }).click();
  await page.locator(".line:target + .finding").waitFor();
  assert.match(await page.locator(".line:target").innerText(), /token = \[redacted\]/);
  await sees(page, "7,892 more characters not shown");
  assert.ok((await (await page.request.get(`${project.url}/approvals/${id}/diff`)).text()).includes("1999,2000\n"));
});

scenario("the ledger is searched by page, and damage shows on every page", async (project) => {
  for (let number = 0; number < 60; number++) await project.call("mail.draft", { subject: `Draft ${number}` });
  await project.call("accounts.delete", { name: "Zoë" });
  const page = await project.signIn(browser, "a");
  const search = async (query) => (await page.goto(`${project.url}/ledger?${query}`), page.locator(".timeline li").count());
  assert.equal(await search("verdict=act&agent=support&person=a"), 50);
  await page.getByRole("link", { name: "Older records" }).click();
  await sees(page, "Draft 0");
  assert.equal(await page.locator(".timeline li").count(), 10);
  assert.equal(await search(`text=${encodeURIComponent("ZOË delete")}`), 1);
  assert.equal(await search("verdict=stop&until=2020-01-01T00:00"), 0);
  assert.equal(await search("verdict=stop&since=2020-01-01T00:00"), 1);
  await search("run=twelve");
  await sees(page, "the id of a run looks like r12");

  await search("");
  await sees(page, /\d+ records verified intact/);
  const tamper = `
import pathlib, sqlite3, sys
[file] = pathlib.Path(sys.argv[1]).rglob("ledger.db")
with sqlite3.connect(file) as db:
    db.execute("UPDATE chunks SET records = CAST(replace(CAST(records AS TEXT), 'Draft 3', 'Draft 4') AS BLOB)")`;
  assert.equal(spawnSync("python3", ["-c", tamper, project.env.ASSENT_HOME], { stdio: "inherit" }).status, 0);
  await button(page, "Verify now").click();
  await page.locator("#integrity", { hasText: "records were edited" }).waitFor();
  assert.doesNotMatch(await page.locator("main").innerText(), /intact/);
  await page.getByRole("link", { name: "Inbox" }).click();
  await page.locator("#damage", { hasText: "The ledger is damaged" }).waitFor();
}, { expected: /status of (400|503)/ });

test("on PostgreSQL, a reviewer switches to a project whose files the server does not have", async (context) => {
  const { PGUSER, PGPASSWORD, PGPORT } = process.env;
  assert.ok(PGPORT, "run this under pg_virtualenv, as scripts/check.d/console.sh does");
  const ASSENT_DATABASE = `postgres://${PGUSER}:${PGPASSWORD}@127.0.0.1:${PGPORT}/postgres`;
  const own = new Project(CONTRACT, { env: { ASSENT_DATABASE } });
  context.after(() => own.close());
  const other = new Project(CONTRACT, { name: "blog", env: { ASSENT_DATABASE, ASSENT_HOME: own.env.ASSENT_HOME } });
  context.after(() => other.close());
  const page = await (await own.serve()).signIn(browser, "reviewer-1");
  await page.goto(other.assent(["console", "--url", own.url, "--for", "reviewer-2"]));
  await button(page, "Sign in").click();
  await sees(page, "Nothing waits for a person");
  const id = other.hold("Write a post", "echo 'first post' > post.txt");
  await page.locator(`#row-${id}`).waitFor();

  for (const name of ["shop", "blog"]) {
    await page.locator(".project summary").click();
    await page.getByRole("link", { name }).click();
    await page.getByLabel(`Project: ${name}`).waitFor();
  }
  await page.locator("ins", { hasText: "first post" }).waitFor();
  await button(page, "Approve").click();
  await sees(page, "Approved, but nothing landed");
  other.assent(["land"]);
  await page.locator("#request-meta", { hasText: "landed" }).waitFor();
  assert.equal(other.read("post.txt"), "first post\n");
  await page.getByRole("link", { name: "Ledger" }).click();
  await sees(page, "verified intact");
  await button(page, "Pause all").click();
  await sees(page, "reviewer-2 paused the project");
  assert.equal(new URL(page.url()).pathname, "/p/blog/ledger");
  assert.deepEqual(own.complaints, []);
});

test("every page is accessible and fits, in light on a desktop and in dark on a phone", async (context) => {
  const { project, landing, refund } = await shop();
  context.after(() => project.close());
  for (const options of [DESKTOP, { ...PHONE, colorScheme: "dark" }]) {
    const page = await project.signIn(browser, "reviewer-1", options);
    await page.goto(`${project.url}/runs`);
    const run = await page.locator("#going a").getAttribute("href");
    const pages = {
      "/": "3 waiting",
      [`/approvals/${landing}`]: "test_prices.py:",
      [`/approvals/${refund.approval}`]: "Approved so far by reviewer-2",
      "/runs": "Holding a change",
      [run]: "of 30 min",
      "/ledger?verdict=stop": "accounts.delete",
      "/ledger/0": "may_call",
      [`/trace/${landing}`]: "In words",
      "/insights": "1 approved, 1 rejected",
    };
    for (const [path, text] of Object.entries(pages)) {
      await page.goto(project.url + path);
      assert.ok((await page.locator("main").innerText()).includes(text), `${path} lacks ${text}`);
      assert.deepEqual(await barriers(page), [], path);
      assert.equal(await scrollsSideways(page), false, path);
      await page.evaluate("scrollTo(0, 1e6)");
      const { x, y, width } = await button(page, "Pause all").boundingBox();
      assert.ok(y >= 0 && y < 60 && x + width <= options.viewport.width, `the brake is out of reach on ${path}`);
    }
  }
  assert.deepEqual(project.complaints, []);
});
