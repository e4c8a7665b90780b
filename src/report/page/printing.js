// Paper is light and cannot be clicked, so charts are drawn again and what is folded is opened.

function prepareForPrinting() {
  let opened = [];
  addEventListener("beforeprint", () => {
    opened = [...document.querySelectorAll("details:not([open])")];
    for (const details of opened) details.open = true;
    document.documentElement.classList.add("printing");
    drawCharts();
  });
  addEventListener("afterprint", () => {
    for (const details of opened) details.open = false;
    document.documentElement.classList.remove("printing");
    drawCharts();
  });
}
