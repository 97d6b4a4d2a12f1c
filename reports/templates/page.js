// The page is whole without this script, which adds copying, searching and sorting.
"use strict";

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    return "Copied";
  } catch {
    // Some browsers keep the clipboard from local files.
    source.closest("details")?.setAttribute("open", "");
    source.scrollIntoView({ block: "nearest" });
    getSelection().selectAllChildren(source);
    return "Press Ctrl+C";
  }
}

for (const button of document.querySelectorAll("button.copy")) {
  const label = button.textContent;
  const { source } = button.dataset;
  button.hidden = false;
  button.addEventListener("click", async () => {
    const outcome = await copy(source ? document.getElementById(source) : button.previousSibling);
    button.textContent = document.getElementById("status").textContent = outcome;
    setTimeout(() => (button.textContent = label), 2000);
  });
}

function searchable(section) {
  const PAGE = 15;
  const body = section.querySelector("tbody");
  const [search, status, more] = ["input", "[role=status]", "button.more"].map((selector) =>
    section.querySelector(selector),
  );
  const rows = [...body.rows].map((row) => {
    const cells = [...row.cells].map((cell) => cell.textContent.trim());
    return { row, cells, text: cells.join(" ").toLowerCase() };
  });
  let most = PAGE;

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter(({ text }) => words.every((word) => text.includes(word)));
    body.replaceChildren(...found.slice(0, most).map(({ row }) => row));
    const count = (list) => list.length.toLocaleString("en");
    status.textContent = `${count(found)} of ${count(rows)} rows`;
    more.parentElement.hidden = found.length <= most;
  }

  const collator = new Intl.Collator("en", { numeric: true });
  const ms = (text) => (text ? parseFloat(text.replace(",", "")) * (/ms/.test(text) ? 1 : 1000) : -1);
  const heads = [...section.querySelectorAll("thead th")];
  heads.forEach((head, column) => {
    const isTime = head.classList.contains("num");
    const compare = isTime ? (a, b) => ms(a) - ms(b) : collator.compare;
    const button = document.createElement("button");
    button.textContent = head.textContent;
    head.replaceChildren(button);
    if (isTime) head.ariaSort = "descending";
    button.addEventListener("click", () => {
      const down = head.ariaSort ? head.ariaSort === "ascending" : isTime;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = down ? "descending" : "ascending";
      rows.sort((a, b) => compare(a.cells[column], b.cells[column]) * (down ? -1 : 1));
      show();
    });
  });
  search.addEventListener("input", () => ((most = PAGE), show()));
  more.addEventListener("click", () => ((most *= 4), show()));
  search.parentElement.hidden = false;
  section.classList.add("scripted");
  show();
}

document.querySelectorAll("#nodes").forEach(searchable);

// Paper cannot unfold anything. The style sheet does the same, where the browser is new enough.
addEventListener("beforeprint", () => {
  const folds = document.querySelectorAll("details:not([open], .unprinted)");
  const setOpen = (open) => folds.forEach((fold) => (fold.open = open));
  setOpen(true);
  addEventListener("afterprint", () => setOpen(false), { once: true });
});
