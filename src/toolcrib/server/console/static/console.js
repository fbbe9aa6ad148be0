// Live pages, countdowns and keys. Every page works without this, but for passkeys.

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

// The server writes times in the zone named here.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `toolcrib_zone=${zone}; path=${root.dataset.prefix || "/"}; max-age=31536000; samesite=lax`;

// Countdowns follow the server's clock, since this device's may be wrong.
const skew = root.dataset.now - Date.now() / 1000;
function countDown() {
  for (const element of all("[data-until]")) {
    const left = Math.max(0, Math.floor(element.dataset.until - skew - Date.now() / 1000));
    const parts = [Math.floor(left / 3600), Math.floor(left / 60) % 60, left % 60].slice(left < 3600 ? 1 : 0);
    element.textContent = parts.map((part, index) => String(part).padStart(index ? 2 : 1, "0")).join(":");
    element.classList.toggle("soon", left < 60);
  }
}
countDown();
setInterval(countDown, 500);

// Drafts outlast the page, which a refused code or a sent one replaces. They end with the tab or the session.
const draftKey = ({ form }) => `${form.elements.csrf.value} ${form.getAttribute("action")}`;
const restoreDrafts = (within) => all("[data-draft]", within).forEach((input) => (input.value ||= sessionStorage[draftKey(input)] ?? ""));
restoreDrafts(document);
document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-draft]")) sessionStorage[draftKey(target)] = target.value;
});

// Calls `use` with each answer from `url()`, for as long as `pause` gives a number of seconds.
// Returns a function that asks at once, and drops any answer that is still on its way.
function watch(url, use, pause) {
  const offline = document.getElementById("offline");
  let latest = 0;
  async function ask() {
    const turn = ++latest;
    try {
      const response = await fetch(url(), { headers: { "x-live": "1" }, signal: AbortSignal.timeout?.(20000) });
      if (response.redirected) return location.assign(location.pathname + location.search);  // Signed out.
      const text = await response.text();
      offline.hidden = response.ok;
      if (response.ok && turn === latest) use(text);
    } catch {
      offline.hidden = false;
    }
  }
  (async () => {
    while (pause() >= 0) {
      await sleep(document.hidden ? Math.max(5, pause()) : pause());
      await ask();
    }
  })();
  return ask;
}

// Puts `fresh` in the place of `old`, with what was typed into it and the focus.
function replace(old, fresh) {
  const [focused, height] = [document.activeElement, old.getBoundingClientRect().height];
  const hadFocus = old.contains(focused);
  if (old.matches(".request")) fresh.style.minHeight = `${height}px`;  // So that those below it stay put.
  old.replaceWith(fresh);
  if (hadFocus) fresh.querySelector("[data-item]")?.focus({ preventScroll: true });
  for (const input of all("input[aria-label]", old)) {
    const twin = all("input", fresh).find((each) => each.getAttribute("aria-label") === input.getAttribute("aria-label"));
    if (!twin) continue;
    twin.value = input.value;
    if (input !== focused) continue;
    twin.focus({ preventScroll: true });
    twin.setSelectionRange(input.selectionStart, input.selectionEnd);
  }
}

// Only the children that changed are replaced. Returns a function that brings the region up to date now.
function keepLive(region) {
  const stateOf = (child) => child.dataset.state ?? child.outerHTML;
  const states = new Map([...region.children].map((child) => [child.id, stateOf(child)]));
  const update = (html) => {
    const fresh = parse(html).getElementById(region.id);
    const children = [...fresh.children];
    const tops = new Map([...region.children].map((child) => [child, child.getBoundingClientRect().top]));
    for (const old of tops.keys()) {
      const child = children.find(({ id }) => id === old.id);
      if (!child) old.remove();
      else if (stateOf(child) !== states.get(old.id)) {
        states.set(old.id, stateOf(child));
        replace(old, child);
      }
    }
    let place = region.firstElementChild;
    for (const child of children) {
      const kept = region.children.namedItem(child.id);
      if (!kept) {
        states.set(child.id, stateOf(child));
        child.classList.add("arrived");
        restoreDrafts(child);
      }
      if (kept && kept === place) place = place.nextElementSibling;
      else region.insertBefore(kept ?? child, place);
    }
    // A click meant for one request must not land on another that has just slid under the pointer.
    // One that was replaced, as after an edit, is not in `tops`, and waits too.
    for (const child of region.children) {
      if (tops.get(child) === child.getBoundingClientRect().top) continue;
      child.classList.add("moved");
      clearTimeout(child.settling);
      child.settling = setTimeout(() => child.classList.remove("moved"), 800);
    }
    region.dataset.live = fresh.dataset.live ?? -1;
    countDown();
  };
  return watch(() => region.dataset.url ?? location.href, update, () => Number(region.dataset.live));
}
const refresh = new Map(all("[data-live]").map((region) => [region.id, keepLive(region)]));

const badges = document.getElementById("badges");
if (badges) {
  const title = document.title;
  const [waitingBadge, unknownBadge] = badges.children;
  const show = ({ waiting, unknown = 0 }) => {
    for (const [badge, count] of [[waitingBadge, waiting], [unknownBadge, unknown]]) {
      if (badge.textContent !== String(count || "")) badge.textContent = count || "";
    }
    document.title = waiting + unknown ? `(${waiting + unknown}) ${title}` : title;
  };
  show({ waiting: Number(waitingBadge.textContent), unknown: Number(unknownBadge.textContent) });
  watch(() => badges.dataset.url, (text) => show(JSON.parse(text)), () => 2);
}

// The way back from a request is to the same filters and page of the inbox.
if (refresh.has("inbox")) sessionStorage.inbox = location.search;
for (const link of all(".back[href*='keep=']")) {
  const query = new URLSearchParams(sessionStorage.inbox);
  query.set("keep", new URL(link.href).searchParams.get("keep"));
  link.search = query;
}

// In the inbox, a decision is sent without leaving the page. The server keeps the last ten in their places.
async function decideInPlace(form, button) {
  const [inbox, refusal] = ["inbox", "refusal"].map((id) => document.getElementById(id));
  const url = new URL(inbox.dataset.url ?? location.href);
  const kept = [...url.searchParams.getAll("keep"), form.dataset.inPlace].filter(Boolean).slice(-10);
  url.searchParams.delete("keep");
  kept.forEach((id) => url.searchParams.append("keep", id));
  inbox.dataset.url = url;
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.set(button.name, button.value);
  let problem = refusal.dataset.unanswered;
  try {
    const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    problem = response.type === "opaqueredirect" ? "" : parse(await response.text()).querySelector("[role=alert]").textContent;
  } catch {
    // The decision may have arrived though its answer did not, which is what `problem` says.
  }
  refusal.setAttribute("role", "alert");
  refusal.textContent = problem;
  refusal.hidden = !problem;
  await refresh.get("inbox")();
  form.removeAttribute("aria-busy");
}
document.getElementById("refusal").addEventListener("click", ({ target }) => (target.hidden = true));

// Someone who has typed a change and then presses Approve means the changed call, so it is shown to them.
document.addEventListener("input", ({ target }) => target.closest("#edit form")?.toggleAttribute("data-changed", true));
addEventListener(
  "submit",
  (event) => {
    const edit = document.querySelector("#edit [data-changed]");
    if (!edit || !event.target.matches(".request form:not(.reject)")) return;
    event.preventDefault();
    event.stopPropagation();
    edit.requestSubmit();
  },
  { capture: true },
);

// A form is sent once, however often its button is pressed.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || event.defaultPrevented) return;
  if (form.hasAttribute("aria-busy")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
  if (!form.hasAttribute("data-in-place")) return;
  event.preventDefault();
  decideInPlace(form, event.submitter);
});
addEventListener("pageshow", () => all("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy")));
all(".filters select").forEach((select) => select.addEventListener("change", () => select.form.requestSubmit()));
all("form[data-submit]").forEach((form) => form.requestSubmit());
all("input[data-copy]").forEach((input) => input.addEventListener("focus", () => input.select()));

// No key decides anything: approving always takes the button.
let previous = "";
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const [key, before] = [event.key, previous];
  previous = key;
  if (before === "g") {
    all("[data-go]").find((link) => link.dataset.go === key)?.click();
  } else if (key === "j" || key === "k") {
    const items = all("[data-item]");
    const at = items.findIndex((item) => item.closest("article, li, tr").contains(document.activeElement));
    items[Math.max(0, at + (key === "j" ? 1 : -1))]?.focus();
  } else if (key === "/" && document.querySelector("[type=search]")) {
    event.preventDefault();
    document.querySelector("[type=search]").focus();
  } else if (key === "?") {
    document.getElementById("keys")?.togglePopover();
  }
});
