// Swaps in a fresh copy of the page when the history changes. Every page also works without this script.
"use strict";

const POLL_MS = 2000;
const SCROLLING = ".scroll, .marked";
const localTime = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

function localise(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = localTime.format(new Date(time.dateTime));
  for (const label of root.querySelectorAll("[data-time]")) label.textContent = axisTime(label.dataset);
}

// A step of a day is a day of UTC, so it keeps that date wherever the reader is.
function axisTime({ time, detail, dated }) {
  const day = { month: "short", day: "numeric" };
  if (detail === "day") return new Date(time).toLocaleString(undefined, { ...day, timeZone: "UTC" });
  const clock = { hour: "2-digit", minute: "2-digit", second: detail === "second" ? "2-digit" : undefined, hourCycle: "h23" };
  return new Date(time).toLocaleString(undefined, dated ? { ...day, ...clock } : clock);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === except;
}

async function fetchOk(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response;
}

// Replacing the page would take away a selection, an open menu, typed text or the place of someone at the keyboard.
function inUse(main) {
  const isTyped = Array.from(main.querySelectorAll("input")).some((input) => input.value !== input.defaultValue);
  return isTyped || !getSelection().isCollapsed || main.querySelector(".menu[open], :focus-visible") !== null;
}

async function refresh() {
  const main = document.querySelector("main");
  const { revision } = await (await fetchOk("/api/v1/status")).json();
  if (String(revision) === main.dataset.revision) return "live";
  if (inUse(main)) return "paused";
  const page = new DOMParser().parseFromString(await (await fetchOk(location.href)).text(), "text/html");
  if (inUse(main)) return "paused";
  const fresh = page.querySelector("main");
  for (const details of main.querySelectorAll("details[open]")) page.getElementById(details.id)?.setAttribute("open", "");
  const scrolled = Array.from(main.querySelectorAll(SCROLLING), (table) => table.scrollLeft);
  localise(fresh);
  main.replaceWith(fresh);
  fresh.querySelectorAll(SCROLLING).forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
  document.title = page.title;
  return "live";
}

async function poll(indicator) {
  if (!document.hidden) indicator.className = indicator.textContent = await refresh().catch(() => "offline");
  setTimeout(poll, POLL_MS, indicator);
}

localise(document);
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus());
document.addEventListener("click", (event) => closeMenus(event.target.closest(".menu")));
if (document.getElementById("live")) poll(document.getElementById("live"));
