// Line icons on a 24 by 24 grid.

import { svg } from "./dom.js";

const PATHS = {
  back: "M15 6l-6 6 6 6",
  forward: "M9 6l6 6-6 6",
  first: "M18 6l-6 6 6 6M7 6v12",
  skip: "M6 6l6 6-6 6M13 6l6 6-6 6",
  last: "M6 6l6 6-6 6M17 6v12",
  play: "M7 5v14l12-7z",
  pause: "M9 5v14M15 5v14",
  snapshot: "M7 4h10v16l-5-4-5 4z",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  upload: "M12 16V5M7 9l5-5 5 5M5 20h14",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  key: "M4 16a4 4 0 1 0 8 0a4 4 0 1 0-8 0M11 13l9-9M16 8l3 3",
  moon: "M20 14A8 8 0 1 1 10 4a7 7 0 0 0 10 10z",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
