// Light or dark: the system's choice until the user makes their own.

const ITEM = "tricklefit.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = () => document.documentElement.dataset.theme === "dark";

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(ITEM) ?? (systemIsDark.matches ? "dark" : "light");
  document.dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  const dark = !isDark();
  // Choosing what the system has goes back to following it.
  if (dark === systemIsDark.matches) localStorage.removeItem(ITEM);
  else localStorage.setItem(ITEM, dark ? "dark" : "light");
  apply();
}

systemIsDark.addEventListener("change", apply);
apply();
