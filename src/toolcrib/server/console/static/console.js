// Live pages, countdowns and keys. Every page works without this, but for passkeys.

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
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

// Calls `use` with each answer from `url`, for as long as `pause` gives a number of seconds.
async function watch(url, use, pause) {
  const offline = document.getElementById("offline");
  while (pause() >= 0) {
    await sleep(document.hidden ? Math.max(5, pause()) : pause());
    try {
      const response = await fetch(url, { headers: { "x-live": "1" }, signal: AbortSignal.timeout?.(20000) });
      if (response.redirected) return location.assign(location.pathname + location.search);  // Signed out.
      offline.hidden = response.ok;
      if (response.ok) use(await response.text());
    } catch {
      offline.hidden = false;
    }
  }
}

// Only the children that changed are replaced, so that focus and a half-typed reason survive.
function keepLive(region) {
  const stateOf = (child) => child.dataset.state ?? child.outerHTML;
  const states = new Map([...region.children].map((child) => [child.id, stateOf(child)]));
  const update = (html) => {
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(region.id);
    const children = [...fresh.children];
    const tops = new Map([...region.children].map((child) => [child, child.getBoundingClientRect().top]));
    for (const old of tops.keys()) {
      if (!children.some((child) => child.id === old.id && stateOf(child) === states.get(old.id))) old.remove();
    }
    let place = region.firstElementChild;
    for (const child of children) {
      const kept = region.children.namedItem(child.id);
      const isNew = !states.has(child.id);
      states.set(child.id, stateOf(child));
      if (isNew) child.classList.add("arrived");
      if (kept && kept === place) place = place.nextElementSibling;
      else region.insertBefore(kept ?? child, place);
    }
    // A click meant for one request must not land on another that has just slid under the pointer.
    for (const child of region.children) {
      if (tops.get(child) === child.getBoundingClientRect().top) continue;
      child.classList.add("moved");
      clearTimeout(child.settling);
      child.settling = setTimeout(() => child.classList.remove("moved"), 800);
    }
    region.dataset.live = fresh.dataset.live ?? -1;
    countDown();
  };
  watch(region.dataset.url ?? location.href, update, () => Number(region.dataset.live));
}
all("[data-live]").forEach(keepLive);

const badge = document.getElementById("waiting");
if (badge) {
  const title = document.title;
  const show = (waiting) => {
    if (badge.textContent !== String(waiting || "")) badge.textContent = waiting || "";
    document.title = waiting ? `(${waiting}) ${title}` : title;
  };
  show(Number(badge.textContent));
  watch(badge.dataset.url, (text) => show(JSON.parse(text).waiting), () => 2);
}

// A form is sent once, however often its button is pressed.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post" || event.defaultPrevented) return;
  if (event.target.hasAttribute("aria-busy")) event.preventDefault();
  event.target.setAttribute("aria-busy", "true");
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
