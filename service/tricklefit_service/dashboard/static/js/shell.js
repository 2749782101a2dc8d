// Commands for the user's terminal, aimed at this service.

import { ROOT, storedKey } from "./api.js";

const URL_OF_SERVICE = ROOT.href.replace(/\/$/, "");

const quoted = (word) => (/^[\w.,:=/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export const tricklefit = (...words) => ["tricklefit", ...words, "--url", URL_OF_SERVICE].map(quoted).join(" ");

export function curl(path, json) {
  const key = storedKey() ? ' -H "Authorization: Bearer $TRICKLEFIT_API_KEY"' : "";
  return `curl ${quoted(`${URL_OF_SERVICE}/${path}`)}${key} \\\n  -d ${quoted(JSON.stringify(json))}`;
}
