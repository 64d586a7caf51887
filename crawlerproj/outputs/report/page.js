const search = document.getElementById("search");
const groups = [...document.querySelectorAll("details")].map((group) => [group, group.open]);

search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  let matches = 0;
  for (const row of document.querySelectorAll(".rows tbody tr")) {
    const cause = row.closest("details")?.querySelector("summary b")?.textContent ?? "";
    const text = [cause, ...[...row.cells].map((cell) => cell.textContent)].join(" ");
    row.hidden = !text.toLowerCase().includes(wanted);
    matches += !row.hidden;
  }
  for (const [group, wasOpen] of groups) {
    const hasMatch = Boolean(group.querySelector("tbody tr:not([hidden])"));
    group.hidden = Boolean(wanted) && !hasMatch;
    group.open = wanted ? hasMatch : wasOpen;
  }
  document.getElementById("matches").textContent = wanted ? `${matches} shown` : "";
});

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const body = heading.closest("table").tBodies[0];
  const value = (row) => row.cells[heading.cellIndex].textContent.replaceAll(",", "");
  const order = new Intl.Collator("en", { numeric: true });
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.append(...[...body.rows].sort((a, b) => sign * order.compare(value(a), value(b))));
}

for (const heading of document.querySelectorAll("th")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}
