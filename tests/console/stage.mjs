// A scratch project with the real `assent serve`, and Chromium to look at it.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const require = createRequire(path.join(checkout, ".tools/console/"));
export const binary = process.env.ASSENT_BINARY ?? path.join(checkout, "target/debug/assent");
/** It only keeps a broken test from hanging. */
export const PATIENCE = 120_000;

export const DESKTOP = { viewport: { width: 1360, height: 900 } };
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

export function launch() {
  const candidates = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const executablePath = candidates.find(fs.existsSync) ?? assert.fail("chromium is not on PATH");
  return require("playwright-core").chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export async function eventually(what, look) {
  for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; await sleep(50)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`still waiting for ${what}`);
}

/** What axe-core holds against the page as it stands. */
export async function barriers(page) {
  await page.evaluate(require("axe-core").source);
  const { violations } = await page.evaluate("axe.run()");
  return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html.slice(0, 120)}`));
}

export class Project {
  scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "assent-")));
  env = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: this.scratch, ASSENT_HOME: path.join(this.scratch, "state") };
  tokens = {};
  /** Script errors, CSP violations, dialogs and failed loads, from all its pages. */
  complaints = [];
  #children = [];
  #contexts = [];

  constructor(contract, { files = {}, name = "shop", env = {} } = {}) {
    this.root = path.join(this.scratch, name);
    Object.assign(this.env, env);
    Object.entries({ ...files, "assent.toml": contract }).forEach(([file, text]) => this.write(file, text));
    fs.writeFileSync(path.join(this.scratch, ".gitconfig"), "[user]\nname = a\nemail = a@example.com\n");
    this.#run("sh", ["-ec", "git init -q; git add -A; git commit -qm base"]);
    this.assent(["trust"]);
    this.tokens.a = this.assent(["person", "add", "a"]);
    for (const person of ["reviewer-1", "reviewer-2"]) {
      this.tokens[person] = this.assent(["person", "add", person, "--role", "reviewer"]);
    }
    for (const agent of ["coder", "support"]) this.tokens[agent] = this.assent(["agent", "add", agent]);
  }

  write(name, text) {
    fs.mkdirSync(path.dirname(path.join(this.root, name)), { recursive: true });
    fs.writeFileSync(path.join(this.root, name), text);
  }

  read(name) {
    return fs.existsSync(path.join(this.root, name)) ? fs.readFileSync(path.join(this.root, name), "utf8") : null;
  }

  assent(args, options) {
    return this.#run(binary, args, options);
  }

  #run(program, args, { as, exits = 0 } = {}) {
    const env = { ...this.env, ASSENT_TOKEN: this.tokens[as] };
    const ran = spawnSync(program, args, { cwd: this.root, env, encoding: "utf8", maxBuffer: 1 << 28 });
    assert.equal(ran.status, exits, ran.stderr);
    return ran.stdout.trim();
  }

  /** A command in the background. Both its streams gather in `output`. */
  start(args) {
    const child = spawn(binary, args, { cwd: this.root, env: this.env, stdio: ["ignore", "pipe", "pipe"] });
    Object.assign(child, { output: "", ended: once(child, "exit") });
    [child.stdout, child.stderr].forEach((stream) => stream.on("data", (text) => (child.output += text)));
    this.#children.push(child);
    return child;
  }

  async serve() {
    this.server = this.start(["serve", "--listen", this.url?.slice("http://".length) ?? "127.0.0.1:0"]);
    this.link = await eventually("the link", () => {
      assert.equal(this.server.exitCode, null, this.server.output);
      return this.server.output.match(/link: (http\S+)\n/)?.[1];
    });
    this.url = new URL(this.link).origin;
    return this;
  }

  /** The arguments that have the agent `coder` do `script`, on a new instruction from `a`. */
  job(text, script, task = "main") {
    this.assent(["instruct", "coder", "--task", task, text], { as: "a" });
    return ["work", "--once", "coder", "--", "sh", "-c", script];
  }

  /** The same, for a change that is held. It gives the id of the request. */
  hold(text, script, task = `task-${this.assent(["log", "--json"]).length}`) {
    this.assent(this.job(text, script, task), { exits: 75 });
    return JSON.parse(this.assent(["approvals", "--json"]).split("\n").at(-1)).id;
  }

  async post(as, route, body) {
    const headers = { authorization: `Bearer ${this.tokens[as]}` };
    const answer = await fetch(this.url + route, { method: "POST", headers, body: JSON.stringify(body) });
    assert.equal(answer.status, 200, await answer.clone().text());
    return answer.json();
  }

  /** The decision on a tool call of the agent `support`. */
  async call(name, args = {}, text = "Answer the open tickets") {
    this.instructions ??= {};
    this.instructions[text] ??= (await this.post("a", "/v1/instructions", { agent: "support", task: "tickets", text })).id;
    return this.post("support", "/v1/actions", { instruction: this.instructions[text], action: { kind: "tool", name, args } });
  }

  /** A page of a new browser profile, signed in with a member's token or, with no name, the server's link. */
  async signIn(browser, name, options = DESKTOP) {
    const context = await browser.newContext(options);
    this.#contexts.push(context);
    context.setDefaultTimeout(PATIENCE);
    const page = await context.newPage();
    page.on("console", (message) => message.type() === "error" && this.complaints.push(message.text()));
    page.on("pageerror", (error) => this.complaints.push(error.message));
    page.on("dialog", (dialog) => this.complaints.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    await page.goto(name ? this.url : this.link);
    if (name) await page.getByLabel("Your token").fill(this.tokens[name]);
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.getByRole("navigation", { name: "Sections" }).waitFor();
    return page;
  }

  async close() {
    await Promise.all(this.#contexts.map((context) => context.close()));
    await Promise.all(this.#children.map((child) => (child.kill("SIGKILL"), child.ended)));
    spawnSync("chmod", ["-R", "u+rwX", this.scratch]);
    fs.rmSync(this.scratch, { recursive: true, force: true, maxRetries: 5 });
  }
}
