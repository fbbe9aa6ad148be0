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

// What a tab remembers ends with the tab or the session.
if (document.body.matches(".outside")) sessionStorage.clear();

// A list's filters and page are kept for the links that lead back to it.
if (document.querySelector(".filters")) sessionStorage[location.pathname] = location.search;
for (const link of all(".back")) {
  const query = new URLSearchParams(sessionStorage[link.pathname]);
  new URLSearchParams(link.search).forEach((value, name) => query.set(name, value));
  link.search = query;
  link.addEventListener("click", () => (sessionStorage.back = link.pathname));
}
const isBack = sessionStorage.back === location.pathname || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
delete sessionStorage.back;
// The answer to a form cannot be gone back to, so the page that has the form takes its place.
all("[data-address]").forEach(({ dataset }) => history.replaceState(null, "", dataset.address + location.search + location.hash));

// What was typed is there again on going back; and a draft always, since a refused code or a sent one replaces the page.
// Only these fields are stored, since any other may hold a secret.
const KEPT = `[data-draft], .fields :is([name=name], [name=tenant], [name^=role]), [data-no-secrets] .json,
  [name^=argument-]:not([type=password], [type=hidden], .json)`;
const valueOf = (field) => (field.type === "checkbox" ? "checked" : "value");
const keyOf = ({ form, name, dataset }) =>
  [form.getAttribute("action"), name, "draft" in dataset ? "" : (form.elements.revision?.value ?? location.search)].join(" ");
function restore(fields) {
  for (const field of fields) {
    const typed = JSON.parse(sessionStorage[keyOf(field)] ?? "null");
    if (typed === null || typed === field[valueOf(field)] || (field.value && "draft" in field.dataset)) continue;
    field[valueOf(field)] = typed;
    field.closest("details")?.toggleAttribute("open", true);
    field.form.toggleAttribute("data-changed", true);
  }
}
all("textarea.json").forEach((field) => (field.autocomplete = "off"));  // Or the browser would store it.
restore(all(isBack ? KEPT : "[data-draft]"));
// Of any other argument, only that it was filled is stored, so that it is not left out of the next try unnoticed.
const unkept = all("[name^=argument-]:not([type=hidden])").filter((field) => !field.matches(KEPT));
if (isBack) unkept.forEach((field) => (field.required ||= !field.value && sessionStorage[keyOf(field)] === "true"));
addEventListener("pagehide", () => {
  unkept.forEach((field) => (sessionStorage[keyOf(field)] = Boolean(field.value || field.required)));
  for (const field of all(KEPT)) {
    const isTyped = !field.closest("#edit form:not([data-changed])");
    sessionStorage[keyOf(field)] = JSON.stringify(isTyped ? field[valueOf(field)] : null);
  }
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
  const focused = document.activeElement;
  const hadFocus = old.contains(focused);
  old.replaceWith(fresh);
  if (hadFocus && !isTyping) fresh.querySelector("[data-item]")?.focus({ preventScroll: true });
  for (const input of all("input[aria-label]", old)) {
    const twin = all("input", fresh).find((each) => each.getAttribute("aria-label") === input.getAttribute("aria-label"));
    if (!twin) continue;
    twin.value = input.value;
    if (input !== focused) continue;
    twin.focus({ preventScroll: true });
    twin.setSelectionRange(input.selectionStart, input.selectionEnd);
  }
}

// Brings a card that has buttons up to date, and keeps its size. What would need more room, such as an edit or a
// warning, is announced over it, and it cannot be approved until its reader has asked to see that.
function patch(card, fresh) {
  const swap = () => {
    fresh.style.minHeight = `${card.getBoundingClientRect().height}px`;  // So that no button comes up to the pointer.
    replace(card, fresh);
    countDown();
  };
  if (fresh.dataset.erased !== card.dataset.erased) return swap();
  for (const slot of all("[data-slot]", card)) {
    const html = fresh.querySelector(`[data-slot=${slot.dataset.slot}]`)?.innerHTML ?? "";
    if (html === slot.innerHTML) continue;
    slot.style.height = `${slot.getBoundingClientRect().height}px`;
    slot.innerHTML = html;
  }
  card.toggleAttribute("data-ended", "ended" in fresh.dataset);
  const news = card.querySelector(".news");
  if (!news) return;
  const seen = card.dataset.terms.split(" ");
  news.hidden = fresh.dataset.terms.split(" ").every((term) => seen.includes(term));
  all("form:not(.reject) button", card).forEach((button) => (button.disabled = !news.hidden));
  const [text, show] = news.children;
  const said = news.hidden ? "" : fresh.querySelector("template").innerHTML;
  if (text.innerHTML !== said) text.innerHTML = said;
  show.onclick = swap;
}
let width = innerWidth;  // A phone's height changes as it scrolls.
addEventListener("resize", () => {
  if (width !== (width = innerWidth)) all("[data-slot], .request").forEach((each) => each.removeAttribute("style"));
});

// Only the children that changed are replaced. Returns a function that brings the region up to date now.
// The inbox only grows, and only at its end: the server is told which cards it has, and goes on sending them.
function keepLive(region) {
  const isInbox = region.id === "inbox";
  const stateOf = (child) => child.dataset.state ?? child.outerHTML;
  const states = new Map([...region.children].map((child) => [child.id, stateOf(child)]));
  const url = () => {
    const address = new URL(region.dataset.url ?? location.href, location);
    if (isInbox) all("[data-keep]", region).forEach((card) => address.searchParams.append(...card.dataset.keep.split("=")));
    return address;
  };
  const update = (html) => {
    const fresh = parse(html).getElementById(region.id);
    const children = [...fresh.children];
    for (const old of [...region.children]) {
      const child = children.find(({ id }) => id === old.id);
      if (isInbox) old.classList.toggle("gone", !child);
      else if (!child) old.remove();
      if (child && "terms" in old.dataset) patch(old, child);
      else if (child && stateOf(child) !== states.get(old.id)) {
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
        restore(all("[data-draft]", child));
        region.insertBefore(child, isInbox ? null : place);
      } else if (kept === place) place = place.nextElementSibling;
      else if (!isInbox) region.insertBefore(kept, place);
    }
    region.dataset.live = fresh.dataset.live ?? -1;
    countDown();
  };
  return watch(url, update, () => Number(region.dataset.live));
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

// In the inbox, a decision is sent without leaving the page.
async function decideInPlace(form, button) {
  const refusal = document.getElementById("refusal");
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.set(button.name, button.value);
  let problem = refusal.dataset.unanswered;
  try {
    const response = await fetch(form.action, { method: "POST", body, headers: { "x-live": "1" }, redirect: "manual" });
    problem = response.type === "opaqueredirect" ? "" : parse(await response.text()).querySelector("[role=alert]").textContent;
  } catch {
    // The decision may have arrived though its answer did not, which is what `problem` says.
  }
  refusal.setAttribute("role", "alert");
  refusal.textContent = problem;
  refusal.hidden = !problem;
  if (!problem && form.contains(document.activeElement)) form.closest(".request").querySelector("[data-item]").focus({ preventScroll: true });
  await refresh.get("inbox")();
  form.removeAttribute("aria-busy");
}
document.getElementById("refusal").addEventListener("click", ({ target }) => (target.hidden = true));

// Someone who has typed a change and then presses Approve means the changed call, so it is shown to them.
// If what they typed comes to the same, the server takes that press as their approval.
document.addEventListener("input", ({ target }) => target.closest("#edit form")?.toggleAttribute("data-changed", true));
addEventListener(
  "submit",
  (event) => {
    const edit = document.querySelector("#edit [data-changed]");
    if (!edit || !event.target.matches(".request form:not(.reject)")) return;
    event.preventDefault();
    event.stopPropagation();
    edit.elements.terms.value = event.target.elements.terms.value;
    edit.requestSubmit(edit.elements.terms);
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
// On going back, filters say what the list below them was filtered by, and not what they were changed to.
all(".filters").forEach((form) => form.addEventListener("submit", () => (form.autocomplete = "off")));
addEventListener("pageshow", () => {
  all("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy"));
  all(".filters[autocomplete=off]").forEach((form) => form.reset());
});
all(".filters select").forEach((select) => select.addEventListener("change", () => select.form.requestSubmit()));
all("form[data-submit]").forEach((form) => form.requestSubmit());
all("input[data-copy]").forEach((input) => input.addEventListener("focus", () => input.select()));

// A field may go away while someone is typing in it. Their keys then do nothing, until they turn to something else.
const FIELDS = "input, textarea, select";
let isTyping = false;
document.addEventListener("focusin", ({ target }) => (isTyping = target.matches(FIELDS)));
document.addEventListener("pointerdown", () => (isTyping = false));
document.addEventListener("input", () => (isTyping = true));

// No key decides anything: approving always takes the button.
let previous = "";
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches(FIELDS)) return;
  if (event.key === "Escape") isTyping = false;
  if (isTyping) return event.key.length === 1 && event.preventDefault();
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
