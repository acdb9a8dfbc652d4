// Clicking a column header sorts its table by that column: descending first, then ascending.

function getSortKey(row, columnIndex) {
  const cell = row.cells[columnIndex];
  return cell.dataset.value ?? cell.textContent;
}

// Compares numerically if both keys are numbers. Empty keys sort last in either direction.
function compareKeys(left, right, sign) {
  if (!left || !right) return Number(!left) - Number(!right);
  const difference = left - right;
  return sign * (Number.isNaN(difference) ? left.localeCompare(right, "en", {numeric: true}) : difference);
}

function sortByColumn(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.ariaSort === "descending" ? 1 : -1;
  for (const cell of header.parentElement.cells) cell.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const getKey = (row) => getSortKey(row, header.cellIndex);
  body.append(...[...body.rows].sort((left, right) => compareKeys(getKey(left), getKey(right), sign)));
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => sortByColumn(button.parentElement));
}
