"use strict";
// Nobody reacts to something new this fast, so a key that comes sooner was meant for what was there before.
const REACTION_MS = 250;
const TYPING_MS = 400; // between the letters of a word, at most
const MANY_CLASSES = 10;
const KINDS = {
  audit: ["Audit", "A random row, shown without the model's guess."],
  useful: ["Useful", "One of the rows that should improve the model most."],
  shared: ["Shared", "Someone else has answered this. Yours shows how often you agree."],
  recheck: ["Second look", "The other answers speak against yours."],
};
const SKIPPED = "You skipped this one. The audit needs your best answer.";
const PROMPTS = {
  classes: "Search the classes, or name a new one: press /",
  tags: "Search the tags, or name a new one: press /",
  number: "Type the number, and press Enter",
};
const GONE = "tfr review has stopped, or cannot be reached.";
const token = new URLSearchParams(location.search).get("token");
// A tab keeps its name when it is reloaded. Its copy must not.
if (performance.getEntriesByType("navigation")[0]?.type !== "reload") sessionStorage.removeItem("tab");
const tab = (sessionStorage.tab ??= crypto.randomUUID());
const byId = (id) => document.getElementById(id);
const search = byId("search");
const percent = (share) => `${Math.round(100 * share)}%`;
const range = ({ low, high }) => (low === null ? "" : `${Math.floor(100 * low + 1e-9)} to ${Math.ceil(100 * high - 1e-9)}%`);
const intervals = new Map(); // by the audit's size
let state = null;
let options = []; // what the search or a query offers: a text, and an action
let chosen = -1; // the option that Enter takes
let ticked = new Set(); // tags
let busy = false;
let shownAt = 0;
let progressAsked = 0;
let pending = null; // a letter that is a command, unless it turns out to begin a word

// Strings become text nodes, so nothing in a document is ever read as markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const bold = (label) => element("b", element("bdi", label || "(none)"));
const isReady = () => !busy && performance.now() - shownAt >= REACTION_MS;

function button(key, text, action) {
  const made = element("button", ...(key ? [element("kbd", key)] : []), element("bdi", text));
  made.onclick = action;
  return made;
}

function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

async function ask(method, path, content) {
  const headers = { "X-Token": token, "X-Tab": tab, "Content-Type": "application/json" };
  let response, reply;
  try {
    response = await fetch(path, { method, headers, body: JSON.stringify(content) });
    reply = await response.text();
  } catch {
    // The server may have written an answer whose reply was lost.
    const saved = content ? "It did not confirm that answer. All those before it are saved." : "Your answers are saved.";
    throw new Error(`${GONE} ${saved}`);
  }
  if (response.ok) return JSON.parse(reply);
  throw new Error(response.status === 409 ? JSON.parse(reply).error : "That failed. Open the address that tfr review printed.");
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
    if (error.message.startsWith(GONE)) return;
    await ask("GET", "/state").then(refresh, () => {});
  } finally {
    busy = false;
  }
  const asked = ++progressAsked;
  ask("GET", "/progress").then((now) => asked === progressAsked && showProgress(now), (error) => tell(error.message));
}

// What has been ticked or typed stays, as long as the row does.
function refresh(next) {
  if (JSON.stringify(next.row) !== JSON.stringify(state?.row)) return show(next);
  state = next;
  showLast();
}

function show(next) {
  state = next;
  const row = state.row;
  const [kind, purpose] = row ? KINDS[row.kind] : ["Done", "No row of this kind is left."];
  byId("mix").value = state.mix;
  byId("kind").textContent = kind;
  byId("kind").className = row ? row.kind : "";
  byId("purpose").textContent = row?.was_skipped ? SKIPPED : purpose;
  byId("id").textContent = row ? row.id : "";
  byId("document").replaceChildren(...(row ? paragraphs(row.columns) : []));
  byId("document").scrollTop = 0;
  byId("controls").hidden = !row;
  byId("guess").replaceChildren(...(row?.guess ? guess(row) : []));
  byId("reasons").replaceChildren();
  byId("skip").disabled = !row;
  byId("why").disabled = !row?.guess;
  byId("accept").hidden = !row || state.task !== "tags";
  search.placeholder = search.ariaLabel = PROMPTS[state.task];
  ticked = new Set(row?.tags);
  showLast();
  endSearch();
  byId("document").scrollIntoView({ block: "nearest" });
  shownAt = performance.now();
}

function showLast() {
  const last = state.last;
  const what = last && (last.answer === null ? ["You skipped "] : ["You gave ", bold(last.answer), " to "]);
  const start = last?.columns.map(([, text]) => text).join(" ").replace(/^(.{60}).+/su, "$1…");
  byId("last").replaceChildren(...(last ? [...what, element("bdi", last.id), start && ": ", element("bdi", start)] : []));
  byId("undo").disabled = !last;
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
  const yours = row.answer === null ? [] : ["You answered ", bold(row.answer), ". "];
  const sureness = row.confidence === null ? ". " : `, at ${percent(row.confidence)}. `;
  const agree = state.task === "tags" ? [] : [element("kbd", "Enter"), "agrees. "];
  const keys = new Map(state.classes);
  const rivals = keys.size > MANY_CLASSES ? ["Next likeliest:", ...row.rivals.map((name) => button(keys.get(name), name, () => pick(name)))] : [];
  const opinions = row.opinions.flatMap(([name, label]) => [element("bdi", name), " says ", bold(label), ". "]);
  return [...yours, ...opinions, "The model says ", bold(row.guess), sureness, ...agree, ...rivals];
}

// Case, accents, the order of the words and whatever parts them do not count.
function matches(typed) {
  const words = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").match(/[\p{L}\p{M}\p{N}]+/gu) ?? [text];
  const wanted = words(typed);
  const rank = (name) => {
    const own = words(name);
    return [
      name === typed,
      name.toLowerCase() === typed.toLowerCase(),
      own.join("") === wanted.join(""),
      own.join("").startsWith(wanted.join("")),
      wanted.every((word) => own.some((each) => each.startsWith(word))),
      wanted.every((word) => own.join("").includes(word)) || name.includes(typed),
    ].indexOf(true);
  };
  return state.classes.map(([name]) => [name, rank(name)]).filter(([, own]) => own >= 0).sort((a, b) => a[1] - b[1]).map(([name]) => name);
}

function offer() {
  const typed = state.task === "number" ? "" : search.value.trim();
  const found = typed ? matches(typed) : [];
  options = found.map((name) => [name, () => pick(name)]);
  // Enter takes a known name at once. A new one must be chosen first.
  chosen = found.length ? 0 : -1;
  if (typed && !found.some((name) => name.toLowerCase() === typed.toLowerCase())) {
    options.push([`New ${state.task === "tags" ? "tag" : "class"}: ${typed}`, () => pick(typed)]);
  }
  byId("query").replaceChildren();
  drawChoices();
}

// The options, or else every class, each always in the same place.
function drawChoices() {
  const known = new Map(state.classes);
  const buttons = options.length
    ? options.map(([text, action], at) => button(at === chosen && "Enter", text, action))
    : [...new Set([...known.keys(), ...ticked])].map((name) => button(known.get(name), name, () => pick(name)));
  for (const [at, made] of buttons.entries()) {
    const name = made.lastChild.textContent;
    made.classList.toggle("guess", options.length ? at === chosen : name === state.row?.guess);
    if (state.task === "tags") made.ariaPressed = ticked.has(name);
  }
  byId("classes").replaceChildren(...buttons);
  byId("classes").className = known.size > MANY_CLASSES ? "many" : "";
  buttons[chosen]?.scrollIntoView({ block: "nearest" });
  byId("accept").replaceChildren(element("kbd", "Enter"), ticked.size ? `These are all: ${[...ticked].join(", ")}` : "No tag applies");
}

function endSearch() {
  search.value = "";
  byId("document").focus({ preventScroll: true });
  offer();
}

function pick(name) {
  if (state.task !== "tags") return answer(name);
  if (!isReady()) return;
  if (!ticked.delete(name)) ticked.add(name);
  endSearch();
}

function answer(label, confirmed = []) {
  if (state.row && label !== undefined && isReady()) act("POST", `/answer/${state.row.row}`, { label, confirmed });
}

// The label goes back to the box, selected, so that typing replaces it.
function query({ label, doubt, meant }, given) {
  const instead = state.task === "tags" ? [...given.label].map((tag) => (tag === label ? meant : tag)) : meant;
  options = meant === null ? [] : [[meant, () => answer(instead, given.confirmed)]];
  chosen = options.length - 1;
  options.push([`I mean ${label}`, () => answer(given.label, [...given.confirmed, label])]);
  ticked.delete(label);
  byId("query").replaceChildren(bold(label), ` is new. ${doubt.replace("leave it blank", "skip the row")}`);
  search.value = label;
  search.focus();
  search.select();
  drawChoices();
  shownAt = performance.now();
}

function choose(step) {
  chosen = (Math.max(chosen + step, -1) + options.length) % options.length;
  drawChoices();
}

function enter() {
  if (options.length) chosen < 0 ? isReady() && choose(1) : options[chosen][1]();
  else if (state.task === "tags") answer([...ticked]);
  else answer(search.value.trim() || state.row?.guess);
}

function runCommand(letter, name) {
  const run = () => {
    pending = null;
    byId(name).click();
  };
  if (!state.classes.some(([own]) => own.toLowerCase().startsWith(letter.toLowerCase()))) run();
  else if (isReady()) pending = { letter, timer: setTimeout(run, TYPING_MS) };
}

async function showReasons() {
  const row = state.row;
  const put = (...parts) => {
    byId("reasons").replaceChildren(element("h2", "Why this label?"), ...parts);
    byId("reasons").scrollIntoView({ block: "nearest" });
  };
  put("Working it out…");
  try {
    const why = await ask("GET", `/why/${row.row}`);
    if (state.row?.row !== row.row) return;
    put(
      ...why.sides.map(([name, words]) => element("p", "Words for ", bold(name), `: ${words.join(", ")}`)),
      element("h2", "Nearest labelled documents"),
      ...why.nearest.map((near) => element("p", bold(near.label), ` (${near.from}) `, element("bdi", near.text ?? ""))),
    );
  } catch (error) {
    if (state.row?.row !== row.row) return;
    byId("reasons").replaceChildren();
    tell(error.message);
  }
}

function showProgress(now) {
  const { accuracy, audited } = now;
  const figure = accuracy.value === null ? [range(accuracy) || "Not known yet", ""] : [percent(accuracy.value), range(accuracy) || "the model's own guess"];
  byId("accuracy").replaceChildren(element("b", figure[0]), figure[1]);
  const line = (cells) => element("tr", ...cells.map((text) => element("td", element("bdi", text))));
  for (const table of ["measures", "shares"]) byId(table).replaceChildren(...now[table].map(line));
  for (const note of ["right", "basis", "routing", "team"]) byId(note).textContent = now[note];
  byId("shares-title").hidden = !now.shares.length;
  byId("tally").textContent = `${now.answers} of ${now.rows} rows answered, and saved. ${now.payoff}`;
  for (const size of intervals.keys()) if (size >= audited) intervals.delete(size);
  if (accuracy.low !== null) intervals.set(audited, accuracy);
  drawIntervals([...intervals.values()]);
}

function drawIntervals(steps) {
  byId("narrowing").toggleAttribute("hidden", steps.length < 2);
  if (steps.length < 2) return;
  const low = Math.min(...steps.map((step) => step.low));
  const high = Math.max(...steps.map((step) => step.high), low + 0.01);
  const point = (share, at) => (share === null ? [] : `${32 + (268 * at) / (steps.length - 1)},${86 - (82 * (share - low)) / (high - low)}`);
  const points = (side) => steps.flatMap((step, at) => point(step[side], at));
  byId("band").setAttribute("points", [...points("high"), ...points("low").reverse()].join(" "));
  byId("middle").setAttribute("points", points("value").join(" "));
  byId("top").textContent = percent(high);
  byId("bottom").textContent = percent(low);
}

byId("accept").onclick = () => answer([...ticked]);
byId("skip").onclick = () => isReady() && act("POST", `/skip/${state.row.row}`);
byId("undo").onclick = () => isReady() && act("POST", "/undo");
byId("why").onclick = showReasons;
byId("mix").onchange = (event) => act("POST", `/mix/${event.target.value}`);
byId("save").onclick = () => ask("POST", "/save").then((saved) => tell(`Wrote ${saved.files.join(", ")}.`), (error) => tell(error.message));
search.oninput = offer;

// A button that kept the focus would take the next Enter.
document.onclick = () => {
  if (document.activeElement.tagName === "BUTTON") (search.value ? search : byId("document")).focus({ preventScroll: true });
};

// Another tab may have answered the row meanwhile.
document.onvisibilitychange = () => {
  const before = state;
  if (!document.hidden) ask("GET", "/state").then((next) => busy || state !== before || refresh(next), () => {});
};

document.onkeydown = (event) => {
  const { key, target } = event;
  if (!state || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target === byId("mix")) return;
  if (target.tagName === "BUTTON" && (key === "Enter" || key === " ")) return;
  if (pending) {
    if (key === pending.letter || !/^[\p{L} _-]$/u.test(key)) return;
    clearTimeout(pending.timer);
    search.value = pending.letter;
    pending = null;
  }
  const pages = { PageDown: 1, PageUp: -1 }[key];
  const step = options.length && { ArrowDown: 1, ArrowUp: -1 }[key];
  const command = { s: "skip", u: "undo", w: "why" }[key.toLowerCase()];
  const keyed = state.row && state.classes.find(([, own]) => own === key);
  // A key that is held down would answer documents unseen.
  const once = (action) => event.repeat || action();
  if (pages) byId("document").scrollBy(0, 0.9 * pages * byId("document").clientHeight);
  else if (step) choose(step);
  else if (key === "Escape") endSearch();
  else if (key === "Enter") once(enter);
  else if (key.length > 1 || target === search || (key === " " && !search.value)) return;
  // While the box holds anything, no letter is a command.
  else if (search.value) return search.focus();
  else if (command) once(() => runCommand(key, command));
  else if (keyed) once(() => pick(keyed[0]));
  else if (key === "/") search.focus();
  else return search.focus();
  event.preventDefault();
};

act("GET", "/state");
