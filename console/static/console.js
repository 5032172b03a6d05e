// Keys, dialogs and live updates. It never builds markup: it shows only what the server rendered.
"use strict";

const POLL_MS = 1500;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The token must not stay in the address bar, nor a notice come back with each reload.
const address = new URL(location);
for (const name of ["token", "done", "of"]) address.searchParams.delete(name);
history.replaceState(null, "", address);

// Dialogs. Something that is signed waits until the reviewer has a name.

let awaitingName = null;

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if ("signed" in button.dataset && one("[data-unnamed]")) {
    event.preventDefault();
    awaitingName = button;
    one("#name").showModal();
  } else if (button.dataset.open) {
    awaitingName = null;
    document.getElementById(button.dataset.open).showModal();
  } else if ("close" in button.dataset) {
    button.closest("dialog").close();
  } else if ("expand" in button.dataset) {
    const open = Boolean(one("main details:not([open])"));
    for (const details of all("main details")) details.open = open;
  }
});

one("#name form").addEventListener("submit", (event) => {
  const name = new FormData(event.target).get("name").trim();
  document.cookie = `vetoline-reviewer=${encodeURIComponent(name)}; path=/; max-age=31536000; samesite=lax`;
  one("#reviewer").textContent = name;
  delete one("#reviewer").dataset.unnamed;
  event.preventDefault();
  one("#name").close();
  awaitingName?.click();
});

// Saving. What was typed stays in the form, and in this tab's storage, until the console has it.

const DRAFT = `draft:${one("#case")?.dataset.keyOfCase}`;
const forgetDraft = () => sessionStorage.removeItem(DRAFT);

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  sessionStorage.setItem(DRAFT, body);
  // An override can wait on a worker, and a second press must not send it again.
  const focused = document.activeElement;
  document.body.inert = form.inert = true;
  const [response, page] = await fetched(form.action, { method: "POST", body }).catch(() => []);
  if (response?.redirected) {
    forgetDraft();
    return location.assign(response.url);
  }
  // The console has a new token. The draft comes back after signing in.
  if (response?.status === 401 || (response?.status === 403 && !one("#case", page))) return location.reload();
  document.body.inert = form.inert = false;
  if (page && one("#case", page)) {
    forgetDraft();
    one("main").replaceWith(one("main", page));
    one("dialog[data-reopen]")?.showModal();
  } else {
    one(".unsaved", form).hidden = false;
    focused.focus();
  }
});
document.addEventListener("close", ({ target }) => one(".unsaved", target) && forgetDraft(), true);

function restoreDraft(fields) {
  // An audit has two forms that label. Only the dialog's has a criterion.
  const fits = ({ elements }) => elements.do?.value === fields.get("do") && !elements.criterion === !fields.has("criterion");
  const form = all("form").find(fits);
  if (!form) return;
  for (const field of all("input:not([type=hidden]), select, textarea", form)) {
    if (field.type === "radio") field.checked = field.value === fields.get(field.name);
    else if (fields.has(field.name)) field.value = fields.get(field.name);
  }
  one(".unsaved", form).hidden = false;
  form.closest("dialog")?.showModal();
}

// Filters. After Back, the browser would show a choice that the list does not reflect.

addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
one(".filters")?.addEventListener("change", ({ target }) => {
  if (target.matches("select")) target.form.submit();
});

for (const box of all("[list=slices]")) {
  let waiting;
  const suggest = async () => {
    const response = await fetch(`/slices?${new URLSearchParams({ typed: box.value })}`);
    if (response.ok) one("#slices").replaceChildren(...(await response.json()).map((text) => new Option(text)));
  };
  box.addEventListener("focus", suggest);
  box.addEventListener("input", ({ inputType }) => {
    // No typing made this change: a suggestion was picked, or the box was cleared.
    if (!inputType || inputType === "insertReplacementText") return box.form.submit();
    clearTimeout(waiting);
    waiting = setTimeout(suggest, 250);
  });
}

one("dialog[data-reopen]")?.showModal();
if (sessionStorage.getItem(DRAFT)) restoreDraft(new URLSearchParams(sessionStorage.getItem(DRAFT)));
one(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
if (location.hash.startsWith("#case-")) document.getElementById(location.hash.slice(1))?.focus();
all("a.row").at({ "#first": 0, "#last": -1 }[location.hash] ?? Infinity)?.focus();

// Keys. An element with `data-key` is pressed by that key.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.body.inert) return;
  const typing = event.target.matches("input, textarea, select");
  if (one("dialog[open]")) return event.target.matches("[type=radio]") && choose(event);
  if (typing) return event.key === "Escape" && event.target.blur();
  const target = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (target) {
    event.preventDefault();
    // A key that is held down must not agree with a whole queue.
    if (event.repeat && "signed" in target.dataset) return;
    target.matches("input") ? target.focus() : target.click();
  } else if (event.key === "j" || event.key === "k") {
    const rows = all("a.row");
    const at = rows.indexOf(document.activeElement);
    const [step, page, end] = event.key === "j" ? [1, "next", "#first"] : [-1, "prev", "#last"];
    const [row, link] = [rows[at < 0 ? 0 : at + step], one(`[rel=${page}]`)];
    if (row) row.focus();
    else if (link) location.assign(link.href + end);
  }
});

// Among a dialog's choices, a first letter picks one and moves on to the text.
function choose(event) {
  const { form, name } = event.target;
  const picked = [...form.elements[name]].find((radio) => radio.value[0] === event.key);
  if (!picked) return;
  event.preventDefault();
  picked.checked = true;
  one("label:not(.dot) > input", form).focus();
}

// Live updates. A case is never redrawn under its reader; the page only says that it has changed.

async function fetched(url, options) {
  const response = await fetch(url, options);
  return [response, new DOMParser().parseFromString(await response.text(), "text/html")];
}

async function pageAt(url) {
  const [response, page] = await fetched(url, { headers: { "X-Poll": "1" } });
  if (!response.ok) throw new Error(response.statusText);
  return page;
}

// Changes only the nodes that differ, so that focus, scrolling and selected text stay as they are.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !old.attributes) return old.replaceWith(fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else if (name !== "open") old.removeAttribute(name);
  }
  const rest = [...old.childNodes];
  for (const child of [...fresh.childNodes]) {
    const at = child.id ? rest.findIndex(({ id }) => id === child.id) : rest[0] && !rest[0].id ? 0 : -1;
    if (at < 0) old.insertBefore(child, rest[0] ?? null);
    for (const gone of rest.splice(0, at)) gone.remove();
    if (at >= 0) patch(rest.shift(), child);
  }
  for (const gone of rest) gone.remove();
}

let version = one(".shell").dataset.version;

async function look() {
  const about = one("#case")?.dataset;
  const stamp = (await pageAt(`/changes?case=${about?.keyOfCase ?? ""}`)).body.textContent;
  if (about) {
    one("#changed").hidden = stamp === about.stamp;
  } else if (stamp !== version && !one("#problem")) {
    const page = await pageAt(location.href);
    version = one(".shell", page).dataset.version;
    for (const part of all("[data-live]")) patch(part, page.getElementById(part.id) ?? part);
  }
}

async function keepLooking() {
  if (!document.hidden) {
    one("#offline").hidden = await look().then(() => true, () => false);
  }
  setTimeout(keepLooking, POLL_MS);
}
setTimeout(keepLooking, POLL_MS);
