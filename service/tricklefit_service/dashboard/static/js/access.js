// What the key may do, so that the page offers nothing that would be refused.

import { get } from "./api.js";

const SCOPES = ["predict", "learn", "admin"];
let scope;

export const knowsScope = () => scope !== undefined;
export const may = (needed) => SCOPES.indexOf(scope) >= SCOPES.indexOf(needed);

export function forgetScope() {
  scope = undefined;
}

export async function readScope(signal) {
  ({ scope } = await get("v1/access", { signal }));
}
