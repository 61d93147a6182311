// Live updates and keys. Every page works without this.

const { source, events } = document.body.dataset;
/** The server speaks every ten seconds, so a longer silence means that the connection is dead. */
const SILENCE = 25_000;
const RETRY = 2000;
const LEAST_REST = 500;

const byId = (id) => document.getElementById(id);
const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

// Updating a page in place. Only what is marked `data-live` changes, and elements are kept rather than replaced,
// so that focus, typed text, open folds and the scroll position stay.

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.localName !== "textarea") updateChildren(old, fresh);
}

function updateChildren(old, fresh) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unused = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(key(node))?.shift(), node]);
  // A request that someone else has answered keeps its place, so that no other slides under the pointer.
  const keepsRows = old.hasAttribute("data-keeps-rows");
  for (const node of [...unused.values()].flat()) {
    if (keepsRows) node.classList.add("gone");
    else node.remove();
  }
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) update(kept, node);
    if (keepsRows) {
      if (!kept) old.append(node);
    } else if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}

async function load() {
  const answer = await fetch(source, { headers: { "assent-refresh": "1" }, redirect: "manual" });
  if (answer.type === "opaqueredirect" || answer.status === 401) return "signed-out";
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  page.querySelectorAll("[autofocus]").forEach((one) => one.removeAttribute("autofocus"));
  const focused = document.activeElement?.id;
  let isWhole = true;
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (fresh) update(old, fresh);
    else isWhole = false;
  }
  if (focused && document.activeElement === document.body) byId(focused)?.focus({ preventScroll: true });
  if (!isWhole) return "failed";
  document.title = document.title.replace(/^(\(\d+\) )?/, page.title.match(/^\(\d+\) /)?.[0] ?? "");
  return "live";
}

let isLoading = false;
let isStale = false;

/** One load at a time, with a rest that grows with its cost. */
async function refresh() {
  isStale = true;
  if (isLoading) return;
  isLoading = true;
  while (isStale && !document.hidden) {
    const started = performance.now();
    isStale = false;
    const state = await load().catch(() => "lost");
    show(state === "live" && stream?.readyState !== EventSource.OPEN ? "lost" : state);
    isStale ||= document.querySelector("[data-unfinished]") !== null;
    await sleep(Math.max(LEAST_REST, 2 * (performance.now() - started)));
  }
  isLoading = false;
}

// The connection.

let stream;
let timer;

function show(state) {
  const [word, warning] = {
    "live": ["Live", ""],
    "lost": ["Offline", "The connection is lost, so this page may be out of date. Trying again…"],
    "failed": ["Out of date", "This page could not be updated. Reload it to see why."],
    "signed-out": ["Signed out", "You are signed out, so this page may be out of date. Reload it to sign in."],
  }[state];
  if (byId("connection").dataset.state === state) return;
  byId("connection").dataset.state = state;
  byId("connection").textContent = word;
  byId("offline").textContent = warning;
  byId("offline").hidden = !warning;
}

/** A hidden tab gives its connection back, since a browser allows only six to a server. */
function connect() {
  stream?.close();
  clearTimeout(timer);
  if (document.hidden) return;
  const retryIn = (millis) => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (byId("connection").dataset.state !== "signed-out") show("lost");
      connect();
    }, millis);
  };
  stream = new EventSource(events);
  stream.onmessage = () => {
    retryIn(SILENCE);
    refresh();
  };
  stream.onerror = () => {
    stream.close();
    retryIn(RETRY);
    refresh();
  };
  retryIn(SILENCE);
}

// Keys. One opens a link or moves the focus, and never presses a button.

const isShown = (element) => element.checkVisibility() && !element.disabled;

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")].filter(isShown);
  const focused = rows.indexOf(document.activeElement);
  const at = focused >= 0 ? focused : rows.findIndex((row) => row.hasAttribute("aria-current"));
  rows[Math.min(Math.max(at + by, 0), rows.length - 1)]?.focus();
}

function press(key) {
  const target = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key && isShown(one));
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (key === "?") byId("help").togglePopover();
  else if (target?.localName === "a") target.click();
  else if (target) target.focus({ preventScroll: target.closest(".top, .answer") !== null });
  else if (key === "/") location.assign(byId("help").dataset.search);
  else return false;
  return true;
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(except);
}

function onKey(event) {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (event.key === "Escape") {
    closeMenus(null);
    if (isTyping) event.target.blur();
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !byId("use-keys").checked) return;
  if (press(event.key)) event.preventDefault();
}

if (source) {
  byId("use-keys").checked = localStorage.getItem("shortcuts") !== "off";
  byId("use-keys").onchange = ({ target }) => localStorage.setItem("shortcuts", target.checked ? "on" : "off");
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", (event) => closeMenus(event.target));
  document.addEventListener("visibilitychange", connect);
  connect();
}
