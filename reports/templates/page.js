// The page is whole without this script, which only adds copying.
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
