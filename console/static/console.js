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

// An override can wait on a worker, and a second press must not send it again.
document.addEventListener("submit", ({ target: form }) => {
  if (form.method === "post") document.body.inert = form.inert = true;
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

one("dialog[data-reopen]")?.showModal();
one(".filters")?.addEventListener("change", ({ target }) => {
  if (target.matches("select")) target.form.submit();
});
one(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
if (location.hash.startsWith("#case-")) document.getElementById(location.hash.slice(1))?.focus();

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
    rows[at < 0 ? 0 : at + (event.key === "j" ? 1 : -1)]?.focus();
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

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function redraw() {
  const fresh = new DOMParser().parseFromString(await fetched(location.href), "text/html");
  const focused = document.activeElement.id;
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part)) continue;
    const scrolled = [part, ...all(".scroll", part)].map((element) => element.scrollLeft);
    part.replaceWith(next);
    [next, ...all(".scroll", next)].forEach((element, n) => (element.scrollLeft = scrolled[n] ?? 0));
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

let version = one(".shell").dataset.version;

async function look() {
  const about = one("#case")?.dataset;
  if (about) {
    const stamp = await fetched(`/changes?case=${about.keyOfCase}`);
    one("#changed").hidden = stamp === about.stamp;
    return;
  }
  const latest = await fetched("/changes");
  if (latest !== version && !one("#problem") && getSelection().isCollapsed) {
    await redraw();
    version = latest;
  }
}

async function keepLooking() {
  if (!document.hidden) {
    one("#offline").hidden = await look().then(() => true, () => false);
  }
  setTimeout(keepLooking, POLL_MS);
}
setTimeout(keepLooking, POLL_MS);
