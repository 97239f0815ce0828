// Swaps in a fresh copy of the page when the history changes. Every page also works without this script.
"use strict";

const POLL_MS = 2000;
const localTime = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

function localise(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = localTime.format(new Date(time.dateTime));
}

async function fetchOk(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response;
}

// Replacing the page would take a selection, or the place of someone at the keyboard, away.
function inUse(main) {
  return !getSelection().isCollapsed || main.querySelector(":focus-visible") !== null;
}

async function refresh() {
  const main = document.querySelector("main");
  const { revision } = await (await fetchOk("/api/v1/status")).json();
  if (String(revision) === main.dataset.revision) return "live";
  if (inUse(main)) return "paused";
  const page = new DOMParser().parseFromString(await (await fetchOk(location.href)).text(), "text/html");
  const fresh = page.querySelector("main");
  for (const details of main.querySelectorAll("details[open]")) page.getElementById(details.id)?.setAttribute("open", "");
  const scrolled = Array.from(main.querySelectorAll(".scroll"), (table) => table.scrollLeft);
  localise(fresh);
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
  document.title = page.title;
  return "live";
}

async function poll(indicator) {
  if (!document.hidden) indicator.className = indicator.textContent = await refresh().catch(() => "offline");
  setTimeout(poll, POLL_MS, indicator);
}

localise(document);
if (document.getElementById("live")) poll(document.getElementById("live"));
