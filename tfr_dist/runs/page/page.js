"use strict";
const KEYS = "1234567890";
const MOST_SHARES = 12;
const KINDS = {
  audit: ["Audit", "A random row, shown without the model's guess."],
  useful: ["Useful", "One of the rows that should teach the model most."],
  recheck: ["Second look", "The other answers speak against yours."],
};
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const range = (estimate) => (estimate.low === null ? "" : `${Math.round(100 * estimate.low)} to ${percent(estimate.high)}`);
const intervals = new Map(); // by the audit's size
let state = null;
let offered = [];
let busy = false;

// Strings become text nodes, so nothing in a document is ever read as markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

async function ask(method, path) {
  let response;
  try {
    response = await fetch(path, { method, headers: { "X-Token": token } });
  } catch {
    throw new Error("tfr review has stopped, so that was not taken. Your earlier answers are saved.");
  }
  if (response.ok) return response.json();
  throw new Error(response.status === 409 ? (await response.json()).error : "That failed. Open the address that tfr review printed.");
}

async function act(method, path) {
  if (busy) return;
  busy = true;
  try {
    show(await ask(method, path));
    tell("");
  } catch (error) {
    tell(error.message);
    await ask("GET", "/state").then(show, () => {});
  } finally {
    busy = false;
  }
  ask("GET", "/progress").then(showProgress, (error) => tell(error.message));
}

function show(next) {
  state = next;
  const row = state.row;
  const [kind, purpose] = row ? KINDS[row.kind] : ["Done", "No row of this kind is left."];
  byId("mix").value = state.mix;
  byId("kind").textContent = kind;
  byId("kind").className = row ? row.kind : "";
  byId("purpose").textContent = purpose;
  byId("id").textContent = row ? row.id : "";
  byId("document").replaceChildren(...(row ? paragraphs(row.columns) : []));
  byId("document").scrollTop = 0;
  byId("controls").hidden = !row;
  byId("guess").replaceChildren(...(row?.guesses ? guess(row) : []));
  byId("reasons").replaceChildren();
  byId("skip").disabled = !row;
  byId("undo").disabled = !state.can_undo;
  byId("why").disabled = !row?.guesses;
  byId("search").hidden = state.classes.length <= KEYS.length;
  byId("search").value = "";
  document.activeElement.blur();
  if (row) offerClasses();
}

function paragraphs(columns) {
  if (!columns.length) return [element("p", "This row holds numbers. Look it up by its id.")];
  return columns.flatMap(([name, text]) => {
    const paragraph = element("p", text.trim() ? text : "(empty)");
    paragraph.dir = "auto";
    return columns.length > 1 ? [element("h2", name), paragraph] : [paragraph];
  });
}

function guess(row) {
  const [label, chance] = row.guesses[0];
  const name = (at) => element("b", element("bdi", state.classes[at]));
  const yours = row.answer === null ? [] : ["You answered ", name(row.answer), ". "];
  return [...yours, "The model says ", name(label), `, at ${percent(chance)}. `, element("kbd", "Enter"), "agrees."];
}

// A few classes keep their keys. Of many, the likeliest are offered until something is typed.
function offerClasses() {
  const query = byId("search").value.trim().toLowerCase();
  const names = state.classes.map((name) => name.toLowerCase());
  const rank = (label) => (names[label] === query ? 0 : names[label].startsWith(query) ? 1 : 2);
  const found = [...names.keys()].filter((label) => names[label].includes(query)).sort((a, b) => rank(a) - rank(b));
  const guesses = state.row.guesses?.map(([label]) => label);
  offered = (!query && guesses && names.length > KEYS.length ? guesses : found).slice(0, KEYS.length);
  const buttons = offered.map((label, at) => {
    const key = query ? (at ? [] : [element("kbd", "Enter")]) : [element("kbd", KEYS[at])];
    const button = element("button", ...key, element("bdi", state.classes[label]));
    button.classList.toggle("guess", query ? at === 0 : label === guesses?.[0]);
    button.onclick = () => answer(label);
    return button;
  });
  byId("classes").replaceChildren(...(buttons.length ? buttons : ["No class has that in its name."]));
}

function answer(label) {
  if (state.row && label !== undefined) act("POST", `/answer/${state.row.row}/${label}`);
}

async function showReasons() {
  const row = state.row;
  byId("reasons").replaceChildren("Working it out…");
  try {
    const why = await ask("GET", `/why/${row.row}`);
    if (state.row !== row) return;
    const sides = [[why.prediction, why.words_for], [why.runner_up, why.words_against]].filter(([, words]) => words.length);
    byId("reasons").replaceChildren(
      ...sides.map(([name, words]) => element("p", "Words for ", element("b", name), `: ${words.join(", ")}`)),
      element("h2", "Nearest labelled documents"),
      ...why.nearest.map((near) => element("p", element("b", near.label), ` (${near.from}) `, element("bdi", near.text ?? ""))),
    );
  } catch (error) {
    if (state.row === row) tell(error.message);
  }
}

function showProgress(now) {
  const { accuracy, audit, routing, last_round: round } = now;
  byId("accuracy").replaceChildren(element("b", percent(accuracy.value)), range(accuracy) || "the model's own guess");
  const blank = audit.blank ? ` ${audit.blank} skipped, which widens them.` : "";
  byId("basis").textContent = audit.rows
    ? `95% intervals, from ${audit.rows} audited rows.${blank}`
    : "These may be far off. Intervals appear after ten audit rows.";
  const largest = [...now.shares.keys()].sort((a, b) => now.shares[b].value - now.shares[a].value).slice(0, MOST_SHARES);
  const cells = (label) => [state.classes[label], percent(now.shares[label].value), range(now.shares[label])];
  byId("shares").replaceChildren(...largest.sort((a, b) => a - b).map((label) => element("tr", ...cells(label).map((text) => element("td", text)))));
  byId("routing").textContent = routing ? `${routing.unread} rows can go through unread at ${(100 * routing.precision).toPrecision(3)}% precision.` : "";
  const pays = round ? ` The last ${round.answers} changed ${round.changed} labels: ${round.pays ? "more still pay" : "more add little"}.` : "";
  byId("tally").textContent = `${now.answers} of ${now.rows} rows answered, and saved.${pays}`;
  for (const size of intervals.keys()) if (size > audit.rows) intervals.delete(size);
  if (audit.rows) intervals.set(audit.rows, accuracy);
  drawIntervals([...intervals.values()]);
}

function drawIntervals(steps) {
  byId("narrowing").toggleAttribute("hidden", steps.length < 2);
  if (steps.length < 2) return;
  const low = Math.min(...steps.map((step) => step.low));
  const high = Math.max(...steps.map((step) => step.high), low + 0.01);
  const points = (side) => steps.map((step, at) => `${32 + (268 * at) / (steps.length - 1)},${86 - (82 * (step[side] - low)) / (high - low)}`);
  byId("band").setAttribute("points", [...points("high"), ...points("low").reverse()].join(" "));
  byId("middle").setAttribute("points", points("value").join(" "));
  byId("top").textContent = percent(high);
  byId("bottom").textContent = percent(low);
}

byId("skip").onclick = () => act("POST", `/skip/${state.row.row}`);
byId("undo").onclick = () => act("POST", "/undo");
byId("why").onclick = showReasons;
byId("mix").onchange = (event) => act("POST", `/mix/${event.target.value}`);
byId("search").oninput = offerClasses;
byId("save").onclick = (event) => {
  event.target.blur();
  ask("POST", "/save").then((saved) => tell(`Wrote ${saved.files.join(", ")}.`), (error) => tell(error.message));
};

document.onkeydown = (event) => {
  // A key that is held down would answer documents unseen.
  if (!state || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === byId("search")) {
    if (event.key === "Enter" && event.target.value.trim()) answer(offered[0]);
    if (event.key === "Escape") show(state);
    return;
  }
  if (event.target === byId("mix") || (event.key === "Enter" && event.target.tagName === "BUTTON")) return;
  const button = { s: "skip", u: "undo", w: "why" }[event.key.toLowerCase()];
  if (button) byId(button).click();
  else if (event.key === "/") byId("search").focus();
  else if (event.key === "Enter") answer(state.row?.guesses?.[0][0]);
  else if (event.key.length === 1 && KEYS.includes(event.key)) answer(offered[KEYS.indexOf(event.key)]);
  else return;
  event.preventDefault();
};

act("GET", "/state");
