// The frame: who is signed in, the menu, and which page the address names.
import { get, holds, me, READERS, request } from "./lib/api.js";
import { fill, h, svg, withQuery } from "./lib/dom.js";
import { arrive, forgetPlaces, returnTo } from "./lib/places.js";
import { action, button, empty, failure, runLink } from "./lib/widgets.js";
import { approvalsPage } from "./pages/approvals.js";
import { auditPage } from "./pages/audit.js";
import { connectedPage } from "./pages/connected.js";
import { connectionsPage } from "./pages/connections.js";
import { deadLettersPage } from "./pages/dead-letters.js";
import { eventsPage } from "./pages/events.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { runnersPage } from "./pages/runners.js";
import { runsPage } from "./pages/runs.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { workersPage } from "./pages/workers.js";

// `item` is the page for one of a section's things; `icon` is a path on a 24-unit square.
const SECTIONS = [
  { name: "", title: "Overview", page: overviewPage, icon: "M5 20V11M12 20V4M19 20v-6" },
  {
    name: "approvals",
    title: "Approvals",
    page: approvalsPage,
    item: approvalsPage,
    icon: "M3 13l3-8h12l3 8v6H3zM3 13h5l2 3h4l2-3h5",
  },
  { name: "runs", title: "Runs", page: runsPage, item: runPage, icon: "M7 4l13 8-13 8z" },
  { name: "sessions", title: "Sessions", page: sessionsPage, icon: "M3 5h18v14H3zM7 10l3 2-3 2M12 15h4" },
  { name: "events", title: "Events", page: eventsPage, icon: "M3 12h4l3-8 4 16 3-8h4" },
  { name: "audit", title: "Audit", page: auditPage, icon: "M4 10a6 6 0 1 0 12 0 6 6 0 1 0-12 0M15 15l5 5" },
  { name: "runners", title: "Runners", page: runnersPage, icon: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6z" },
  {
    name: "connections",
    title: "Connections",
    page: connectionsPage,
    forAll: true,
    icon: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  },
  {
    name: "workers",
    title: "Workers",
    page: workersPage,
    forFleet: true,
    icon: "M4 4h16v6H4zM4 14h16v6H4zM8 7h0M8 17h0",
  },
  { name: "dead-letters", title: "Dead letters", page: deadLettersPage, icon: "M3 6h18v13H3zM3 7l9 7 9-7" },
];
const THEMES = ["auto", "light", "dark"];

const main = h("main.stack");
const menu = h("nav.menu", { "aria-label": "Sections" });
const banner = h("div");
const waiting = h("span.pill");
const orgChoice = h("select", { "aria-label": "Org", onchange: chooseOrg });
let leaving = new AbortController();
let signedIn = false;
let chosenOrg;

/** Someone who only starts agents has nothing to see but their own connections. */
const reads = () => READERS.includes(me.systemRole) || me.systemRole === "admin" || holds(READERS);

function address() {
  const url = new URL(`${location.origin}/${location.hash.replace(/^#?\/*/, "")}`);
  const [name, ...parameters] = url.pathname.slice(1).split("/");
  return { name, path: url.pathname, parameters, query: Object.fromEntries(url.searchParams) };
}

function chooseOrg() {
  const { name, parameters, query } = address();
  location.hash = withQuery(`/${name}`, { ...(parameters.length ? {} : query), org: orgChoice.value });
}

function themeButton() {
  const apply = (theme) => {
    document.documentElement.dataset.theme = localStorage.theme = theme;
    fill(element, `Theme: ${theme}`);
  };
  const element = button(
    "",
    () => apply(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]),
    "small",
  );
  apply(localStorage.theme ?? "auto");
  return element;
}

function frame() {
  const signOut = () => request("DELETE", "/v1/session").then(() => showSignIn());
  const roles = [...new Set(me.orgs.map(({ role }) => role))].join(", ");
  fill(
    orgChoice,
    h("option", { value: "" }, "All orgs"),
    me.orgs.map(({ org }) => h("option", org)),
  );
  const side = h(
    "aside",
    h("div.brand", h("img", { src: "/inspector/icon.svg", alt: "" }), h("strong", "capgate")),
    me.orgs.length > 1 && orgChoice,
    menu,
    h(
      "div.account",
      h("div.who", h("div.clip", me.person), h("div.muted", `${roles} · ${me.environment}`)),
      h("div.row", themeButton(), action("Sign out", signOut, "small")),
    ),
  );
  const skip = button("Skip to the page", () => main.querySelector("h1")?.focus(), "skip");
  return [
    skip,
    h("div.frame", side, h("div.content", banner, main)),
    h("div.toasts", { "aria-live": "polite" }),
  ];
}

/** A question that the page was asking ends with it, unanswered. */
function leavePage() {
  leaving.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showPage() {
  leavePage();
  leaving = new AbortController();
  const page = { ...address(), signal: leaving.signal };
  if (page.name === "sign-in" || !signedIn) return showSignIn();
  page.place = arrive(page);
  // On an item's page, ?org= says where the item is, and is not the person's choice.
  if (!page.parameters.length) chosenOrg = page.query.org;
  const org = (page.chosenOrg = chosenOrg);
  const sections = SECTIONS.filter(({ forFleet, forAll }) =>
    forFleet ? ["admin", "ops", "auditor"].includes(me.systemRole) : forAll || reads(),
  );
  if (!page.name && !reads()) return location.replace(withQuery("#/connections", { org }));
  const section = sections.find(({ name }) => name === page.name);
  const entry = ({ name, title, icon }) =>
    h(
      "a",
      { href: withQuery(`#/${name}`, { org }), "aria-current": name === page.name && "page" },
      svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })),
      title,
      name === "approvals" && waiting,
    );
  fill(menu, sections.map(entry));
  const current = menu.querySelector("[aria-current]");
  if (current) menu.scrollLeft = current.offsetLeft + current.offsetWidth / 2 - menu.clientWidth / 2;
  fill(document.querySelector(".toasts"));
  orgChoice.value = org ?? "";
  document.title = `${section?.title ?? "Not found"} · capgate`;
  try {
    page.parameters = page.parameters.map(decodeURIComponent);
    const draw = page.parameters.length ? section?.item : section?.page;
    fill(main, draw ? draw(page) : empty("There is no such page for you."));
  } catch (error) {
    fill(main, failure(error));
  }
  return main.querySelector("h1")?.focus({ preventScroll: true });
}

/** The page that was asked for is kept across the trip to an OpenID provider. */
function showSignIn(notice) {
  leavePage();
  signedIn = false;
  delete me.tokenId;
  const { name, query } = address();
  if (name !== "sign-in") sessionStorage.wanted = location.hash;
  else history.replaceState(null, "", "#/sign-in");
  const done = () => {
    history.replaceState(null, "", "#/");
    start();
  };
  fill(document.body, signInPage(name === "sign-in" && query.code, notice, done));
}

/** The vendor's code leaves the address, and so the history, before anything is done with it. */
function showConnected() {
  const { query } = address();
  history.replaceState(null, "", "#/connections");
  const leave = (hash) => {
    history.replaceState(null, "", hash);
    start();
  };
  document.title = "Connecting · capgate";
  fill(document.body, connectedPage(query, leave));
}

/** Several calls may find that out together; one that lost an act has the last word. */
function signInEnded({ detail: lost }) {
  lost ||= document.querySelector("dialog [data-guarded]") && "What you were confirming was not recorded.";
  if (signedIn || lost) showSignIn(`Your sign-in has ended. ${lost ?? ""}`);
}

async function watch() {
  if (!signedIn || document.hidden || !reads()) return;
  try {
    const [{ dangerFullAccess }, { approvals, nextCursor }] = await Promise.all([
      get("/v1/warnings"),
      get("/v1/approvals", { limit: 20 }),
    ]);
    const runs = dangerFullAccess.map(({ runId, org }) => [" ", runLink(runId, org)]);
    fill(
      banner,
      runs.length > 0 &&
        h("div.banner", h("strong", "danger-full-access is in use."), " Any program may run in:", runs),
    );
    fill(waiting, approvals.length > 0 && `${approvals.length}${nextCursor ? "+" : ""}`);
  } catch (error) {
    fill(banner, h("div.banner", `${error.message} What you see may be out of date.`));
  }
}

async function start() {
  document.documentElement.dataset.theme = localStorage.theme ?? "auto";
  if (address().name === "sign-in") return showSignIn();
  if (address().name === "connected") return showConnected();
  const before = me.person;
  try {
    Object.assign(me, { systemRole: undefined }, await get("/v1/me"));
  } catch (error) {
    return error.status === 401 || error.reason === "revoked"
      ? showSignIn()
      : fill(document.body, h("main.sign-in", failure(error, start)));
  }
  if (me.person !== before) forgetPlaces();
  if (sessionStorage.wanted) returnTo(sessionStorage.wanted);
  delete sessionStorage.wanted;
  signedIn = true;
  fill(document.body, frame());
  showPage();
  return watch();
}

function shortcut(event) {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.target.closest("input:not([type=checkbox]), select, dialog")
  )
    return;
  if (event.key === "/") main.querySelector("input[type=search]")?.focus();
  else if (event.key === "j" || event.key === "k") {
    const stops = [...main.querySelectorAll(".entry a, .step > summary, td:first-child a")];
    const next = stops[Math.max(0, stops.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1))];
    next?.focus();
  } else return;
  event.preventDefault();
}

addEventListener("hashchange", showPage);
addEventListener("keydown", shortcut);
addEventListener("signedout", signInEnded);
addEventListener("inboxchanged", watch);
document.addEventListener("visibilitychange", watch);
setInterval(watch, 5e3);
start();
