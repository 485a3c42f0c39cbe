// Behaviour for every page. All markup comes from the templates, which escape users' text; none is built here.
"use strict";
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });

// Themes. A browser may refuse storage, and then the choice lasts as long as the page.
const root = document.documentElement;
try { root.dataset.theme = localStorage.theme ?? ""; } catch {}
function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  try { localStorage.theme = root.dataset.theme; } catch {}
}

let toastTimer;
function toast(text) {
  const box = one("#toast");
  (one("dialog[open]") ?? document.body).append(box);
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.textContent = ""), 4000);
}
const guarded = (work) => (...given) => work(...given).catch((error) => toast(error.message));

async function request(address, options) {
  const answer = await fetch(address, { ...options, headers: { Accept: "application/json", ...options?.headers } })
    .catch(() => { throw new Error("The dashboard is not answering."); });
  if (!answer.ok) throw new Error((await answer.json().catch(() => ({}))).error ?? answer.statusText);
  return answer;
}
const fetchPage = async (address) => new DOMParser().parseFromString(await (await request(address)).text(), "text/html");

// Without HTTPS or loopback there is no clipboard, so the text is offered for copying by hand.
on("click", "[data-copy]", ({ dataset: { copy } }) =>
  Promise.resolve().then(() => navigator.clipboard.writeText(copy)).then(() => toast(`Copied: ${copy}`), () => prompt("Copy this:", copy)));

on("click", "[data-download]", guarded(async (link, event) => {
  event.preventDefault();
  const answer = await request(link.href);
  const href = URL.createObjectURL(await answer.blob());
  Object.assign(document.createElement("a"), { href, download: answer.headers.get("Content-Disposition").split('"')[1] }).click();
}));

document.addEventListener("pointermove", (event) => {
  const text = event.target.dataset?.tip;
  if (!text) return one("#tip")?.remove();
  const tip = one("#tip") ?? document.body.appendChild(Object.assign(document.createElement("div"), { id: "tip" }));
  tip.textContent = text;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 14}px`;
});

// Lists
on("change", ".filters > select, .filters > label input", (field) => field.form.requestSubmit());
document.addEventListener("formdata", ({ formData }) => [...formData].forEach(([name, value]) => value || formData.delete(name)));
on("click", ".rows tbody tr", (row, event) => {
  if (!event.target.closest("a, .pick") && getSelection().isCollapsed) one("[data-open]", row).click();
});
on("input", "[data-filter]", (field) => {
  const wanted = field.value.toLowerCase();
  for (const row of all("[data-row]", field.closest(".card"))) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});
on("click", "[data-sort] th[tabindex]", (heading) => {
  const body = heading.closest("table").tBodies[0];
  const numeric = body.rows[0]?.cells[heading.cellIndex]?.dataset.value !== undefined;
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const key = ({ cells: { [heading.cellIndex]: cell } }) => (numeric ? Number(cell?.dataset.value || -1) : cell?.textContent.trim() ?? "");
  const compare = numeric ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b)) * (descending ? -1 : 1)));
});
const makeSortable = () => all("[data-sort] th:not([data-fixed])").forEach((heading) => (heading.tabIndex = 0));

// Two ticked rows are compared, the older one first. The first tick survives paging and filtering.
function showPicked() {
  const button = one("[data-compare]");
  if (!button) return;
  const picked = JSON.parse(sessionStorage[button.dataset.compare] ?? "[]");
  for (const box of all("[data-pick]")) box.checked = picked.includes(box.dataset.pick);
  button.ariaDisabled = picked.length === 2 ? null : "true";
  button.textContent = ["Tick two to compare", "Tick one more", "Compare the two"][picked.length];
  button.href = `${button.dataset.compare}?${new URLSearchParams({ a: picked[0] ?? "", b: picked[1] ?? "", sorted: 1 })}`;
}
on("change", "[data-pick]", (box) => {
  const { compare } = one("[data-compare]").dataset;
  const others = JSON.parse(sessionStorage[compare] ?? "[]").filter((id) => id !== box.dataset.pick);
  sessionStorage[compare] = JSON.stringify(box.checked ? [...others.slice(-1), box.dataset.pick] : others);
  showPicked();
});
on("click", "[data-compare]", (button) => sessionStorage.removeItem(button.dataset.compare));

// New traces appear by themselves. A slow page is asked for less often, so that watching never loads the store.
async function follow(last) {
  const started = performance.now();
  const region = one("#live");
  if (!document.hidden && getSelection().isCollapsed && !region.matches(":has(:focus-visible, input:focus, .menu[open])")) {
    const page = await fetchPage(location.href).catch(() => null), fresh = page && one("#live", page);
    one(".pulse")?.classList.toggle("off", !fresh);
    if (page && "reload" in region.dataset && !one("[data-reload]", page)) return location.reload();
    if (fresh && fresh.innerHTML !== last) {
      last = fresh.innerHTML;
      const known = new Set(all("[data-row]", region).map((row) => row.dataset.row));
      for (const row of all("[data-row]", fresh)) row.classList.toggle("fresh", !known.has(row.dataset.row));
      region.replaceWith(fresh);
      prepare();
    }
  }
  setTimeout(follow, Math.max(2000, 20 * (performance.now() - started)), last);
}

// The waterfall
const items = () => all("[role=treeitem]");
// The policy allows no style attribute, and an SVG for each row would double the time that a large trace takes to open.
function drawBars() {
  for (const { dataset, style } of all("[data-bar]")) {
    const [left, width] = dataset.bar.split(" ").map(Number);
    style.cssText = `--from: ${left}%; --to: ${left + width}%`;
  }
}
let wanted;
const selectSpan = guarded(async (spanId) => {
  wanted = spanId;
  const { trace } = one(".explorer").dataset;
  const item = document.getElementById(`s${spanId}`);
  one("[aria-selected]")?.removeAttribute("aria-selected");
  if (item) {
    if (item.hidden) expand(all("[aria-expanded=false]"), true);
    item.ariaSelected = "true";
    one("[role=tree]").setAttribute("aria-activedescendant", item.id);
    item.scrollIntoView({ block: "nearest" });
  }
  const carried = document.getElementById(`p${spanId}`) ?? one("#not-carried");
  history.replaceState(null, "", carried ? `#${trace}/${spanId}` : `?span=${spanId}`);
  const content = carried ? [carried.content.cloneNode(true)] : (await fetchPage(`/traces/${trace}/spans/${spanId}`)).body.childNodes;
  if (wanted !== spanId) return;
  one(".explorer .panel").replaceChildren(...content);
  one(".explorer .panel").scrollTop = 0;
});
const selectItem = (item) => item && selectSpan(item.id.slice(1));

function expand(parents, open) {
  for (const parent of parents) parent.ariaExpanded = String(open);
  let closedAt = Infinity;
  for (const item of items()) {
    item.hidden = Number(item.ariaLevel) > closedAt;
    if (!item.hidden) closedAt = item.ariaExpanded === "false" ? Number(item.ariaLevel) : Infinity;
  }
  for (const block of one("[role=tree]").children) block.hidden = !one("[role=treeitem]:not([hidden])", block);
}
on("click", "[role=treeitem]", (item, event) => {
  if (event.target.matches("[aria-expanded] > i")) return expand([item], item.ariaExpanded === "false");
  // On a phone the panel is under the waterfall, and may be out of sight.
  selectItem(item).then(() => one(".explorer").scrollIntoView());
});
on("click", "[data-span]", (link, event) => { event.preventDefault(); selectSpan(link.dataset.span); });

function moveInTree(key) {
  const visible = items().filter((item) => !item.hidden);
  const at = visible.findIndex((item) => item.ariaSelected), item = visible[at];
  if (key === "ArrowLeft" && item?.ariaExpanded === "true") expand([item], false);
  else if (key === "ArrowRight" && item?.ariaExpanded === "false") expand([item], true);
  else if (key === "ArrowLeft") selectItem(visible.slice(0, at).findLast((above) => +above.ariaLevel < +item?.ariaLevel));
  else selectItem(visible[{ Home: 0, End: visible.length - 1, ArrowUp: at - 1, k: at - 1 }[key] ?? at + 1]);
}

// In a standalone file the address names the open trace and span.
function openCarried() {
  const dialog = one("#carried"), [trace, span] = location.hash.slice(1).split("/");
  const template = document.getElementById(`t${trace}`);
  if (!(template instanceof HTMLTemplateElement)) return dialog?.close();
  one(".full", dialog).replaceChildren(template.content.cloneNode(true));
  drawBars();
  if (!dialog.open) dialog.showModal();
  one("[role=tree]").focus();
  selectSpan(["p", "s"].some((prefix) => document.getElementById(prefix + span)) ? span : items()[0].id.slice(1));
}
addEventListener("hashchange", openCarried);

// Labels
on("click", "[data-label]", guarded(async (button) => {
  const group = button.closest("[data-item]");
  if (group.inert) return;
  const label = { ...JSON.parse(group.dataset.item), passed: button.dataset.label === "pass", note: one("input", group).value || null };
  group.inert = true;
  try {
    await request("/api/labels", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(label) });
    if (label.run) return one("main").replaceWith(one("main", await fetchPage(location.href)));
  } finally { group.inert = false; }
  for (const other of all("[data-label]", group)) other.ariaPressed = String(other === button);
  toast(`Labelled ${button.dataset.label}.`);
  selectItem(one("[aria-selected]"));
}));

const actions = {
  theme: switchTheme,
  close: () => one("#carried").close(),
  error() {
    const rows = items(), at = rows.findIndex((item) => item.ariaSelected);
    selectItem([...rows.slice(at + 1), ...rows].find((item) => item.matches(".failed")));
  },
  fold(button) {
    const open = button.textContent === "Expand all";
    expand(all("[role=treeitem][aria-expanded]"), open);
    button.textContent = open ? "Collapse all" : "Expand all";
  },
};
on("click", "[data-action]", (button) => actions[button.dataset.action](button));

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input:not([type=checkbox]), select")) {
    if (key === "Escape" || (key === "Enter" && target.closest("[data-item]"))) target.blur();
    return;
  }
  const inTree = one(".explorer") && (/^[jk]$/.test(key) || (/^(Arrow|Home|End)/.test(key) && target.matches("body, [role=tree]")));
  const shortcut = !event.repeat && all("[aria-keyshortcuts]").find((element) => element.ariaKeyShortcuts === key);
  if (inTree) moveInTree(key);
  else if (shortcut) shortcut.matches("input") ? shortcut.select() : shortcut.click();
  else if (key === "Enter" && target.matches("th")) target.click();
  else if (/^[jk]$/.test(key)) {
    const links = all("tr:not([hidden]) [data-open]");
    links[Math.max(links.indexOf(target) + (key === "j" ? 1 : -1), 0)]?.focus();
  } else return;
  event.preventDefault();
});

function prepare() { makeSortable(); showPicked(); }
addEventListener("pageshow", showPicked);
document.addEventListener("DOMContentLoaded", () => {
  if (one("#live")) setTimeout(follow, 2000, one("#live").innerHTML);
  prepare();
  drawBars();
  one("[aria-selected]")?.scrollIntoView({ block: "nearest" });
  one("#carried")?.addEventListener("close", ({ target: dialog }) => {
    if (dialog.open) return;
    one(".full", dialog).replaceChildren();
    history.replaceState(null, "", location.pathname);
  });
  openCarried();
});
