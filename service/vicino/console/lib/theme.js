// Light or dark: the system's choice, until the button is pressed.

const STORED_AS = "vicino.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function offerThemes(button) {
  const current = () => localStorage.getItem(STORED_AS) ?? (systemIsDark.matches ? "dark" : "light");
  const other = () => (current() === "dark" ? "light" : "dark");

  function apply() {
    document.documentElement.dataset.theme = current();
    button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
    document.dispatchEvent(new Event("themechange"));
  }

  button.addEventListener("click", () => {
    localStorage.setItem(STORED_AS, other());
    apply();
  });
  systemIsDark.addEventListener("change", apply);
  apply();
}
