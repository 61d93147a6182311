// A new team's first day, as the manual tells it: PostgreSQL, two replicas, a worker and a reviewer in Chromium.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { DESKTOP, PATIENCE, barriers, binary, eventually, launch } from "./stage.mjs";

const ORDINARY_USER = process.getuid() === 0 ? { uid: 4242, gid: 4242 } : {};
const KEY = "a-key-that-stays-on-the-worker";

const contract = (host) => `
[autonomy_boundary]
may_write = ["**"]
may_network = ["POST ${host}/tickets"]
may_push = [{ repo = "${host}/shop.git", branches = ["agent/**"] }]
may_use = ["tracker"]

[[mandatory_gates]]
name = "human_approval"
when = ["land", "push", "http"]
if = "action.kind != 'http' || action.method != 'GET'"
`;

/** An ordinary user's home, with nothing in it. */
class Machine {
  children = [];

  constructor(scratch, name, env = {}) {
    this.home = path.join(scratch, name);
    this.env = { PATH: `${scratch}:/usr/local/bin:/usr/bin:/bin`, HOME: this.home, ...env };
    this.sh(`mkdir ${name}`, scratch);
  }

  sh(script, cwd = this.home) {
    const ran = spawnSync("sh", ["-ec", script], { cwd, env: this.env, encoding: "utf8", ...ORDINARY_USER });
    assert.equal(ran.status, 0, ran.stderr);
    return ran.stdout.trim();
  }

  start(script) {
    const child = spawn("sh", ["-ec", script], { cwd: this.home, env: this.env, stdio: ["ignore", "pipe", "pipe"], ...ORDINARY_USER });
    Object.assign(child, { output: "", ended: once(child, "exit") });
    [child.stdout, child.stderr].forEach((stream) => stream.on("data", (text) => (child.output += text)));
    child.says = (pattern) => eventually(String(pattern), () => {
      assert.equal(child.exitCode, null, child.output);
      return child.output.match(pattern)?.[0];
    });
    this.children.push(child);
    return child;
  }
}

/** A git host and a tracker on loopback. */
async function forge(folder) {
  const server = http.createServer(async (request, answer) => {
    const [input, url] = [await buffer(request), new URL(request.url, "http://forge")];
    if (url.pathname === "/tickets") return answer.end(String(server.tickets.push([request.headers.authorization, String(input)])));
    const env = {
      PATH: "/usr/bin:/bin", GIT_PROJECT_ROOT: folder, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "a", PATH_INFO: url.pathname,
      REQUEST_METHOD: request.method, QUERY_STRING: url.search.slice(1), CONTENT_TYPE: request.headers["content-type"],
    };
    const { stdout } = spawnSync("git", ["http-backend"], { input, env, ...ORDINARY_USER });
    const end = stdout.indexOf("\r\n\r\n");
    answer.writeHead(200, String(stdout.subarray(0, end)).split("\r\n").map((line) => line.split(": "))).end(stdout.subarray(end + 4));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(server, { tickets: [], host: `127.0.0.1:${server.address().port}` });
}

test("a worker's request, push and landing are approved on another replica, and the brake holds it", async (context) => {
  const { PGUSER, PGPASSWORD, PGPORT } = process.env;
  assert.ok(PGPORT, "run this under pg_virtualenv, as scripts/check.d/console.sh does");
  assert.equal(spawnSync("createdb", ["team"]).status, 0);
  const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "assent-")));
  fs.chmodSync(scratch, 0o777);
  fs.copyFileSync(binary, path.join(scratch, "assent"));
  const database = { ASSENT_DATABASE: `postgres://${PGUSER}@127.0.0.1:${PGPORT}/team`, PGPASSWORD, ASSENT_DATABASE_SECRET: "s3cret-0123456789-abcdefghijklmnopqrstuvwxyz" };
  const [admin, ...hosts] = ["admin", "one", "two"].map((name) => new Machine(scratch, name, database));
  const [laptop, machine] = [new Machine(scratch, "laptop"), new Machine(scratch, "worker", { KEY })];
  const [browser, remote] = [await launch(), await forge(admin.home)];
  context.after(async () => {
    await browser.close();
    remote.close();
    await Promise.all([...hosts, machine].flatMap((one) => one.children).map((child) => (child.kill("SIGKILL"), child.ended)));
    spawnSync("chmod", ["-R", "u+rwX", scratch]);
    fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  });

  const urls = await Promise.all(hosts.map((host) => host.start("exec assent serve --listen 0").says(/http:\S+(?=\n)/)));
  fs.writeFileSync(path.join(admin.home, "shop.toml"), contract(remote.host));
  const a = admin.sh("assent projects add shop --contract shop.toml --admin a");
  const w = admin.sh("assent agent add coder --project shop > /dev/null; assent person add w --role worker --project shop");
  machine.sh(`git config --global user.name w; git config --global user.email w@example.com; git init -qb main shop; cd shop
    echo 'price = 10' > prices; git add -A; git commit -qm base; git clone -q --bare . ${admin.home}/shop.git
    git remote add origin http://${remote.host}/shop.git; ASSENT_TOKEN=${w} assent connect ${urls[0]}/p/shop; assent trust
    assent credential add tracker --host ${remote.host} --from-env KEY --person a`);
  const worker = machine.start("cd shop; exec assent work coder -- sh");
  laptop.sh(`mkdir shop; cd shop; ASSENT_TOKEN=${a} assent connect ${urls[1]}/p/shop`);
  const instruct = (script) => laptop.sh(`cd shop; assent instruct coder - <<'END'\n${script}\nEND`);

  const page = await (await browser.newContext(DESKTOP)).newPage();
  page.setDefaultTimeout(PATIENCE);
  const complaints = [];
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  const press = (name) => page.getByRole("button", { name }).click();
  const look = async (name, texts) => {
    for (const text of texts) await page.locator("main").getByText(text).and(page.locator(":not(.prose, .clip)")).first().waitFor();
    assert.deepEqual(await barriers(page), [], name);
    assert.ok(!(await page.content()).includes(KEY));
    if (process.env.SCREENSHOTS) await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
  };
  const approve = async (name, texts, outcome) => {
    await page.locator("#queue a strong", { hasText: name }).click();
    await look(name, [...texts, "as reported by the machine of w"]);
    await press("Approve");
    await page.locator("#request-meta", { hasText: outcome }).waitFor();
  };
  await page.goto(urls[1]);
  await page.getByLabel("Your token").fill(a);
  await press("Sign in");

  instruct(`curl -s -H 'content-type: application/json' -d '{"title": "Prices go up"}' http://${remote.host}/tickets
    echo 'price = 12' > prices; git commit -qam 'Raise the price'; git push -q origin HEAD:agent/prices`);
  await approve("POST", ['"title": "Prices go up"', "application/json", "tracker"], "done");
  assert.deepEqual(remote.tickets, [[`Bearer ${KEY}`, '{"title": "Prices go up"}']]);
  await approve("push", ["refs/heads/agent/prices", "Raise the price", "price = 12"], "done");
  assert.equal(admin.sh("git -C shop.git show agent/prices:prices"), "price = 12");
  await approve("land", ["price = 12"], "landed");
  assert.equal(machine.sh("cat shop/prices"), "price = 12");
  await page.getByRole("link", { name: "Trace" }).click();
  await look("trace", ["In words", "succeeded"]);

  instruct("while echo tick; do sleep 0.05; done");
  await worker.says(/^tick$/m);
  await page.getByRole("link", { name: "Runs" }).click();
  await page.locator("#going a").click();
  await press("Pause all");
  await page.getByText("a paused the project").first().waitFor();
  await look("run", ["paused"]);
  const frozen = worker.output.length;
  assert.match(laptop.sh("cd shop; assent status --json"), /paused/);
  await page.waitForTimeout(300);
  assert.equal(worker.output.length, frozen);
  assert.ok(await page.locator("#brake-run [value=resume]").isDisabled(), "only the project's pause can be lifted");
  await page.locator("#banners").getByRole("button", { name: "Resume" }).click();
  await eventually("more ticks", () => worker.output.length > frozen + 20);
  laptop.sh("cd shop; assent stop");
  await look("stopped", ["stopped"]);

  assert.ok(!laptop.sh("cd shop; assent verify; assent replay; assent log --json").includes(KEY));
  assert.deepEqual(complaints, []);
});
