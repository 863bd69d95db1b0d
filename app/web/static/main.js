// The shell, and the router that puts a page in it.
//
// A page is `async (view)`. It fills `view.root`, and stops when `view.signal` aborts. If it sets `view.onQuery`, that
// is offered each change of the query string first, and returns true if it has dealt with it.
import { fill, h } from "./dom.js";
import { alertsPage } from "./pages/alerts.js";
import { comparePage } from "./pages/compare.js";
import { experimentsPage } from "./pages/experiments.js";
import { gatePage } from "./pages/gate.js";
import { leaderboardPage } from "./pages/leaderboard.js";
import { overviewPage } from "./pages/overview.js";
import { replayPage } from "./pages/replay.js";
import { rankPage } from "./pages/rank.js";
import { reportPage } from "./pages/report.js";
import { reviewPage } from "./pages/review.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { sqlPage } from "./pages/sql.js";
import { sidebar } from "./parts/sidebar.js";
import { failure } from "./parts/states.js";
import { go } from "./urls.js";

const PAGES = {
  "": overviewPage,
  runs: (view) => (view.name ? runPage(view) : runsPage(view)),
  alerts: alertsPage,
  reports: reportPage,
  compare: comparePage,
  experiments: (view) => ({ "": experimentsPage, leaderboard: leaderboardPage, gate: gatePage })[view.name](view),
  replays: replayPage,
  review: reviewPage,
  rank: rankPage,
  sql: sqlPage,
};

const main = h("main", { id: "main", tabindex: -1 });
const navigation = h("aside.sidebar");
const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to content");
fill(document.body, skip, navigation, main);

let current = null;

async function show() {
  const query = new URLSearchParams(location.search);
  const samePath = current?.view.path === location.pathname;
  if (samePath && current.view.onQuery?.(query)) return;
  current?.leaving.abort();

  const [, section, name = ""] = location.pathname.split("/");
  const leaving = new AbortController();
  const view = { root: h(".page"), path: location.pathname, name: decoded(name), query, signal: leaving.signal };
  const focused = samePath && document.activeElement.name;
  current = { view, leaving };
  fill(navigation, sidebar(query));
  navigation.classList.remove("open");
  fill(main, view.root);
  scrollTo(0, 0);
  try {
    const loading = PAGES[section](view);
    if (focused) main.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus();
    await loading;
    if (history.state?.scroll && !view.signal.aborted) scrollTo(0, history.state.scroll);
  } catch (error) {
    if (!view.signal.aborted) fill(view.root, failure(error));
  }
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

document.addEventListener("click", (event) => {
  for (const open of document.querySelectorAll("details.menu[open]")) open.open = event.composedPath().includes(open);
  const link = event.target.closest("a[href^='/']");
  if (!link || link.target || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
});

history.scrollRestoration = "manual";
addEventListener("popstate", show);
addEventListener("aer:navigate", show);
show();
