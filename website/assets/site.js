// The page of all claims keeps its filter in the address.
const filter = document.getElementById("filter");
if (filter) {
  const choices = [...filter.querySelectorAll("select")];
  const show = () => {
    const wanted = new URLSearchParams(location.search);
    const rows = [...document.querySelectorAll("tr[data-status]")];
    for (const choice of choices) choice.value = wanted.get(choice.name) ?? "";
    for (const row of rows) row.hidden = choices.some((c) => c.value && row.dataset[c.name] !== c.value);
    filter.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} claims`;
  };
  filter.addEventListener("change", () => {
    const address = new URL(location);
    address.search = new URLSearchParams(choices.filter((c) => c.value).map((c) => [c.name, c.value]));
    history.replaceState(null, "", address);
    show();
  });
  addEventListener("pageshow", show);
  show();
}

// A notebook is saved from its page, and learns where this site has the wheel.
const download = document.getElementById("download");
if (download) {
  const notebook = JSON.parse(document.getElementById("notebook").textContent);
  const wheel = `SOURCE = ${JSON.stringify(document.getElementById("wheel").href)}`;
  const first = notebook.cells[1];
  if (location.protocol !== "file:") first.source = first.source.map((line) => line.replace(/^SOURCE = ".*?"/, wheel));
  download.href = URL.createObjectURL(new Blob([JSON.stringify(notebook)], { type: "application/x-ipynb+json" }));
}

// On a narrow screen the theme opens its menu by a label, which no key reaches.
const opener = document.querySelector(".md-header label[for=__drawer]");
const drawer = document.getElementById("__drawer");
Object.assign(opener, { tabIndex: 0, role: "button", ariaLabel: "Menu" });
opener.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  event.stopPropagation();
  opener.click();
  const here = [...document.querySelectorAll(".md-nav--primary .md-nav__link--active")];
  if (drawer.checked) here.find((link) => link.offsetParent)?.focus({ preventScroll: true });
});
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !drawer.checked) return;
  opener.click();
  opener.focus();
});
