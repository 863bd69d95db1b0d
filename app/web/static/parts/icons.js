// Line icons on a 24-unit grid.

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  fleet: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  runs: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  alert: "M12 4l9.5 16h-19zM12 10v4M12 17v.2",
  review: `${circle(12, 12, 9)}M8 12.5l3 3 5-6`,
  rank: "M12 4v16M8 20h8M5 7h14M5 7l-3 7h6zM19 7l-3 7h6z",
  overview: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  replans: `${circle(6, 19, 2)}${circle(18, 6, 2)}M6 4v13M18 8c0 5-12 3-12 8`,
  calibration: `${circle(12, 12, 9)}${circle(12, 12, 4.5)}M12 12h.1`,
  patterns: `${circle(5, 17, 2)}${circle(12, 7, 2)}${circle(19, 15, 2)}M6.2 15.3l4.6-6.6M13.4 8.6l4.2 4.8`,
  faithfulness: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM9 12l2 2 4-4",
  compare: "M4 5h6v14H4zM14 5h6v14h-6z",
  podium: "M9 20V5h6v15M9 10H3v10h18v-7h-6",
  sql: "M3 5h18v14H3zM7 10l3 2-3 2M13 15h4",
  search: `${circle(11, 11, 6.5)}M16 16l4.5 4.5`,
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4a8.5 8.5 0 1 0 10.5 10.5z",
  key: `${circle(8, 15, 4)}M11 12l9-8M16 8l3 3`,
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7",
  right: "M9 6l6 6-6 6",
  left: "M15 6l-6 6 6 6",
  tool: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  flag: "M5 21V4h13l-3 4.5 3 4.5H5",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  play: "M7 5l12 7-12 7z",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(make("path")).setAttribute("d", PATHS[name]);
  return svg;
}
