import { h, kept } from "../dom.js";
import { filtersOf, url } from "../urls.js";
import { icon } from "./icons.js";

// Each link is a path, a label, an icon, whether the page's filters go along, and options to begin with.
const SECTIONS = {
  Monitor: [
    ["/", "Fleet", "fleet", true],
    ["/runs", "Runs", "runs", true],
    ["/alerts", "Alerts", "alert"],
    ["/review", "Review", "review", true],
    ["/rank", "Rank", "rank"],
  ],
  Reports: [
    ["/reports/overview", "Overview", "overview", true, { by: "model" }],
    ["/reports/replans", "Re-plans", "replans", true],
    ["/reports/calibration", "Calibration", "calibration", true, { by: "model" }],
    ["/reports/patterns", "Patterns", "patterns", true],
    ["/reports/faithfulness", "Faithfulness", "faithfulness", true],
  ],
  Explore: [
    ["/experiments", "Experiments", "podium"],
    ["/compare", "Compare", "compare"],
    ["/sql", "SQL console", "sql"],
  ],
};

export function sidebar(query) {
  const link = ([path, label, picture, filtered, options]) => {
    const current = location.pathname === path || location.pathname.startsWith(`${path}/`);
    const href = url(path, filtered ? filtersOf(query) : "", options);
    return h("a", { href, "aria-current": current && "page" }, icon(picture), label);
  };
  const unfold = (event) => event.currentTarget.closest(".sidebar").classList.toggle("open");
  const hasToken = kept.get("read-token") ?? kept.get("write-token");
  return [
    h(
      ".brand",
      h("a", { href: "/" }, h("img", { src: "/static/icon.svg", alt: "" }), "aer"),
      h("button.button.quiet.unfold", { "aria-label": "Menu", onclick: unfold }, icon("menu")),
    ),
    h(
      "nav",
      Object.entries(SECTIONS).map(([title, links]) => [h("h2", title), links.map(link)]),
    ),
    h(
      "footer",
      h("button", { onclick: () => dispatchEvent(new Event("aer:toggle-theme")) }, icon("theme"), "Switch theme"),
      hasToken && h("button", { onclick: forgetTokens }, icon("key"), "Forget tokens"),
    ),
  ];
}

function forgetTokens() {
  kept.set("read-token", null);
  kept.set("write-token", null);
  location.reload();
}
