"use strict";
const KEYS = "1234567890";
const MOST_SHARES = 12;
const KINDS = {
  audit: ["Audit", "A random row, shown without the model's guess."],
  useful: ["Useful", "One of the rows that should teach the model most."],
  recheck: ["Second look", "The other answers speak against yours."],
};
const PROMPTS = {
  classes: "Search the classes, or name a new one: press /",
  tags: "Search the tags, or name a new one: press /",
  number: "Type the number, and press Enter",
};
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const range = (estimate) => (estimate.low === null ? "" : `${Math.round(100 * estimate.low)} to ${percent(estimate.high)}`);
const intervals = new Map(); // by the audit's size
let state = null;
let offered = []; // names, by key
let ticked = new Set(); // tags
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

async function ask(method, path, content) {
  let response;
  try {
    response = await fetch(path, { method, headers: { "X-Token": token, "Content-Type": "application/json" }, body: JSON.stringify(content) });
  } catch {
    throw new Error("tfr review has stopped, so that was not taken. Your earlier answers are saved.");
  }
  if (response.ok) return response.json();
  throw new Error(response.status === 409 ? (await response.json()).error : "That failed. Open the address that tfr review printed.");
}

async function act(method, path, content) {
  if (busy) return;
  busy = true;
  try {
    const next = await ask(method, path, content);
    if (next.query) query(next.query, content);
    else show(next);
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
  byId("guess").replaceChildren(...(row?.guess ? guess(row) : []));
  byId("reasons").replaceChildren();
  byId("skip").disabled = !row;
  byId("undo").disabled = !state.can_undo;
  byId("why").disabled = !row?.guess;
  byId("query").replaceChildren();
  byId("search").placeholder = byId("search").ariaLabel = PROMPTS[state.task];
  byId("search").value = "";
  document.activeElement.blur();
  ticked = new Set(row?.tags);
  if (row) offer();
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
  const name = (label) => element("b", element("bdi", label || "(none)"));
  const yours = row.answer === null ? [] : ["You answered ", name(row.answer), ". "];
  return [...yours, "The model says ", name(row.guess), `, at ${percent(row.confidence)}. `, ...(state.task === "tags" ? [] : [element("kbd", "Enter"), "agrees."])];
}

function button(key, text, action) {
  const made = element("button", ...(key ? [element("kbd", key)] : []), element("bdi", text));
  made.onclick = action;
  return made;
}

// A few classes keep their keys. Of many, the likeliest are offered until something is typed.
function offer() {
  if (state.task === "number") return;
  const typed = byId("search").value.trim();
  const wanted = typed.toLowerCase();
  const rank = (name) => (name.toLowerCase() === wanted ? 0 : name.toLowerCase().startsWith(wanted) ? 1 : 2);
  const found = state.classes.filter((name) => name.toLowerCase().includes(wanted)).sort((a, b) => rank(a) - rank(b));
  const likeliest = state.row.likeliest?.filter((name) => state.classes.includes(name));
  offered = (!typed && likeliest && state.classes.length > KEYS.length ? likeliest : found).slice(0, KEYS.length);
  // An audit row has no likeliest tags, and every one must be in sight.
  const others = state.task === "tags" && !typed ? [...ticked, ...(likeliest ? [] : found)] : [];
  const buttons = [...new Set([...offered, ...others])].map((name, at) => {
    const made = button(typed ? (at ? "" : "Enter") : at < offered.length && KEYS[at], name, () => pick(name));
    made.classList.toggle("guess", typed ? at === 0 : name === state.row.guess);
    if (state.task === "tags") made.ariaPressed = ticked.has(name);
    return made;
  });
  if (typed && !found.some((name) => rank(name) === 0)) {
    buttons.push(button("", `New ${state.task === "tags" ? "tag" : "class"}: ${typed}`, () => pick(typed)));
    buttons.at(-1).id = "new";
  }
  if (state.task === "tags" && !typed) buttons.push(button("Enter", ticked.size ? "These are all" : "No tag applies", () => answer([...ticked])));
  byId("classes").replaceChildren(...buttons);
}

function pick(name) {
  if (name === undefined || !state.row) return;
  if (state.task !== "tags") return answer(name);
  if (!ticked.delete(name)) ticked.add(name);
  byId("search").value = "";
  document.activeElement.blur();
  offer();
}

function answer(label, confirmed = []) {
  if (state.row && label !== undefined) act("POST", `/answer/${state.row.row}`, { label, confirmed });
}

function query({ label, doubt }, given) {
  const yes = button("", `I mean ${label}`, () => answer(given.label, [...given.confirmed, label]));
  yes.id = "confirm";
  byId("query").replaceChildren(element("b", element("bdi", label)), ` is new. ${doubt} `, yes);
}

function enter() {
  const typed = byId("search").value.trim();
  if (state.task === "number") answer(typed || state.row?.guess);
  // Enter takes a known name. A new one needs its button, which Enter only moves to.
  else if (typed) offered.length ? pick(offered[0]) : byId("new").focus();
  else answer(state.task === "tags" ? [...ticked] : state.row?.guess);
}

async function showReasons() {
  const row = state.row;
  byId("reasons").replaceChildren("Working it out…");
  try {
    const why = await ask("GET", `/why/${row.row}`);
    if (state.row !== row) return;
    byId("reasons").replaceChildren(
      ...why.sides.map(([name, words]) => element("p", "Words for ", element("b", name), `: ${words.join(", ")}`)),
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
  const line = (cells) => element("tr", ...cells.map((text) => element("td", text)));
  const largest = new Set([...now.shares].sort(([, a], [, b]) => b.value - a.value).slice(0, MOST_SHARES));
  byId("shares").replaceChildren(...now.shares.filter((own) => largest.has(own)).map(([name, share]) => line([name, percent(share.value), range(share)])));
  byId("shares-title").hidden = !now.shares.length;
  byId("measures").replaceChildren(...now.measures.map(line));
  byId("right").textContent = now.right;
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
byId("search").oninput = offer;
byId("save").onclick = (event) => {
  event.target.blur();
  ask("POST", "/save").then((saved) => tell(`Wrote ${saved.files.join(", ")}.`), (error) => tell(error.message));
};

document.onkeydown = (event) => {
  // A key that is held down would answer documents unseen.
  if (!state || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === byId("search")) {
    if (event.key === "Enter" && event.target.value.trim()) {
      event.preventDefault();
      enter();
    }
    if (event.key === "Escape") show(state);
    return;
  }
  if (event.target === byId("mix") || (event.key === "Enter" && event.target.tagName === "BUTTON")) return;
  const action = { s: "skip", u: "undo", w: "why" }[event.key.toLowerCase()];
  if (action) byId(action).click();
  else if (state.task === "number" && /^[-\d.]$/.test(event.key)) return byId("search").focus();
  else if (event.key === "/") byId("search").focus();
  else if (event.key === "Enter") enter();
  else if (event.key.length === 1 && KEYS.includes(event.key)) pick(offered[KEYS.indexOf(event.key)]);
  else return;
  event.preventDefault();
};

act("GET", "/state");
