// The review's page, for a notebook and for a browser. Users' text only ever becomes text nodes.

/**
 * @typedef {{name: string, kind: string, value: string, source?: string, side?: string}} Cell
 * @typedef {{true: string, remark: string}} Line
 * @typedef {{row: number, name: string, answer: Line | null, cells: Cell[] | null, ticked?: string[], closed?: string[]}} Card
 * @typedef {Line & {row: number, name: string, label: string, wrong: boolean}} Entry
 * @typedef {object} State
 * @property {string} [error] If set, nothing else is.
 * @property {Card | null} card
 * @property {string[]} classes
 * @property {"class" | "pair" | "number" | "tags"} kind What an answer is.
 * @property {boolean} share Whether the estimate is a share, and not a mean grade.
 * @property {string} checker
 * @property {string} sheet
 * @property {string} job
 * @property {string[]} jobs
 * @property {Entry[]} history Newest first.
 * @property {Cell[]} revealed The hidden cells of the row that was answered last.
 * @property {string} subject
 * @property {{lower: number, median: number, upper: number}} estimate
 * @property {boolean} rough Whether the estimate awaits a full fit.
 * @property {number[][]} trace The number of answers, and the interval's ends.
 * @property {number} answered
 * @property {string} goal
 * @property {boolean} met
 * @property {string} found
 * @property {string[]} cautions
 * @property {boolean} working
 * @property {boolean} finishing
 * @property {string} written
 * @typedef {(message: object) => Promise<State>} Send
 */

const CANT_TELL = "can't tell";
const NONE = "none of these";
const MOST_MATCHES = 9;
const POLL_MS = 400;
const NO_REPLY_MS = 15000;
const QUESTIONS = {
  class: "what is its true class?",
  pair: "which is better?",
  number: "what is its true score?",
  tags: "which tags should it have?",
};
/** @type {Record<string, string>} */
const JOBS = { measure: "Measure", mend: "Mend", "second-look": "Second look" };

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function h(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(text: string, key: string, act: () => void) => HTMLButtonElement} */
function button(text, key, act) {
  const made = h("button", { type: "button" }, h("span", {}, text));
  if (key) {
    made.prepend(h("kbd", { "aria-hidden": "true" }, key));
    made.setAttribute("aria-keyshortcuts", key);
  }
  made.onclick = act;
  return made;
}

/** A live region reads out every write, so unchanged text is left alone.
 * @type {(element: Element, text: string) => void} */
function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {(share: number, digits?: number) => string} */
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
/** @type {(value: number) => string} */
const plain = (value) => `${Number(value.toPrecision(3))}`;

/** Classes that are digits are their own keys. Beyond ten classes there are none.
 * @param {string[]} classes */
function keysOf(classes) {
  if (classes.length > 10) return [];
  return classes.every((name) => /^\d$/.test(name)) ? classes : [..."1234567890"].slice(0, classes.length);
}

/** The exact name first, then names that start with the text, then those that hold it.
 * @type {(classes: string[], typed: string) => string[]} */
function matching(classes, typed) {
  const text = typed.trim().toLowerCase();
  const rank = (/** @type {string} */ name) =>
    name.toLowerCase() === text ? 0 : name.toLowerCase().startsWith(text) ? 1 : 2;
  const found = text ? classes.filter((name) => name.toLowerCase().includes(text)) : [];
  return found.sort((a, b) => rank(a) - rank(b)).slice(0, MOST_MATCHES);
}

/** @param {Cell} cell */
function cellView({ name, kind, value, source = "", side }) {
  /** @type {Node | string} */
  let content = value;
  if (kind === "image" || kind === "audio") {
    const media =
      kind === "image"
        ? h("img", { src: source, alt: `The row's ${name}` })
        : h("audio", { src: source, controls: "", "aria-label": name });
    media.onerror = () => media.replaceWith(`${value} is damaged, or this browser cannot open it.`);
    content = media;
  } else if (kind === "link") {
    content = h("a", { href: value, target: "_blank", rel: "noreferrer noopener" }, value);
  }
  const size = kind === "text" && value.length < 30 ? "short" : kind;
  const attributes = { class: `bdr-cell bdr-${size}`, ...(side && { "data-side": side }) };
  return h("div", attributes, h("dt", {}, side ? `${side}: ${name}` : name), h("dd", { dir: "auto" }, content));
}

/** The interval against the number of answers.
 * @param {number[][]} trace
 * @param {typeof percent} form */
function plot(trace, form) {
  const [left, right, top, bottom] = [38, 292, 8, 112];
  const [first, last] = [trace[0], trace[trace.length - 1]];
  const most = Math.max(last[0], first[0] + 10);
  const low = Math.min(0, Math.floor(10 * Math.min(...trace.map((at) => at[1]))) / 10);
  const high = Math.max(low + 0.1, Math.ceil(10 * Math.max(...trace.map((at) => at[2]))) / 10);
  const x = (/** @type {number} */ n) => left + ((right - left) * (n - first[0])) / (most - first[0]);
  const y = (/** @type {number} */ share) => bottom - ((bottom - top) * (share - low)) / (high - low);
  const edge = (/** @type {number} */ end) => trace.map((at) => `${x(at[0])},${y(at[end])}`);
  const label = `The width went from ${form(first[2] - first[1])} to ${form(last[2] - last[1])}.`;
  return svg(
    "svg",
    { viewBox: "0 0 300 132", role: "img", "aria-label": label },
    ...[low, (low + high) / 2, high].flatMap((share) => [
      svg("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
      svg("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, form(share, 0)),
    ]),
    svg("polygon", { points: [...edge(1), ...edge(2).reverse()].join(" ") }),
    svg("line", { class: "bdr-now", x1: x(last[0]), x2: x(last[0]), y1: y(last[1]), y2: y(last[2]) }),
    svg("text", { x: left, y: 128 }, `${first[0]}`),
    svg("text", { x: right, y: 128, "text-anchor": "end" }, `${most} answers`),
  );
}

/** @param {Entry} entry */
function verdictOf(entry) {
  if (!entry.label) return entry.true;
  if (entry.wrong) return `${entry.true}, but labelled ${entry.label}`;
  return entry.true === entry.label ? `${entry.true}, as labelled` : `${entry.true}; labelled ${entry.label}`;
}

/** The side panel, and the function that fills it. */
function panel() {
  const [subject, interval, detail] = [h("h2"), h("p", { class: "bdr-interval" }), h("p", { class: "bdr-dim" })];
  const [figure, goal, found] = [h("div"), h("p", { class: "bdr-goal" }), h("p", { class: "bdr-goal" })];
  const cautions = h("p", { class: "bdr-caution" });
  const element = h("section", { class: "bdr-box" }, subject, interval, detail, figure, goal, found, cautions);
  /** @param {State} state */
  function show(state) {
    const { lower, upper } = state.estimate;
    say(subject, state.subject);
    const form = state.share ? percent : plain;
    say(interval, `${form(lower)} to ${form(upper)}`);
    const status = state.rough ? " · rough, until the next fit" : state.working ? " · fitting" : "";
    const width = state.share ? `${(100 * (upper - lower)).toFixed(1)} points` : plain(upper - lower);
    say(detail, `90% interval, ${width} wide${status}`);
    figure.replaceChildren(plot(state.trace, form));
    say(goal, state.goal);
    goal.classList.toggle("bdr-met", state.met);
    say(found, state.found);
    say(cautions, state.cautions.join("\n\n"));
  }
  return { element, show };
}

/** Show a review in `host`. Returns the element that takes the keys, and a function to stop.
 * @param {HTMLElement} host
 * @param {Send} send */
function mount(host, send) {
  /** @type {State | undefined} */
  let state;
  /** @type {number | undefined} An answered row that is being looked at again. */
  let open;
  let [busy, stopped, requests, timer, selected] = [false, false, 0, 0, 0];
  /** @type {Set<string>} */
  let ticked = new Set();
  /** @type {Map<Element, string>} */
  const drawn = new Map();

  const jobs = h("div", { class: "bdr-jobs", role: "group", "aria-label": "Job" });
  const saved = h("p", { class: "bdr-dim" });
  const finish = button("Finish", "", () => request({ type: "finish" }));
  const problem = h("p", { class: "bdr-problem", role: "alert" });
  const written = h("p", { class: "bdr-goal bdr-met", role: "status" });
  const spoken = h("p", { class: "bdr-spoken", role: "status" });
  const title = h("h2", {}, "Loading…");
  const back = button("Keep my answer", "Escape", () => revisit(undefined));
  const cells = h("dl", { class: "bdr-cells", tabindex: 0, "aria-label": "The row" });
  const search = h("input", { type: "text", placeholder: "Type a class, then Enter", "aria-label": "Find a class" });
  const choices = h("div", { class: "bdr-choices", role: "group", "aria-label": "The true class" });
  const remark = h("input", { type: "text", placeholder: "/  Remark", "aria-label": "Remark" });
  const undo = button("Undo", "u", () => request({ type: "undo" }));
  const unsure = button("Can't tell", "?", () => answer(CANT_TELL));
  const none = button("None of these", "-", () => answer(NONE));
  const save = filled(button("", "Enter", () => answer("no")), { class: "bdr-save" }, []);
  const others = h("div", { class: "bdr-others" }, unsure, none, undo, remark);
  const last = h("p", { class: "bdr-last" });
  const history = h("ol", { class: "bdr-history" });
  const side = panel();
  const root = h(
    "div",
    // Without the attribute, JupyterLab would take the keys for its own shortcuts.
    { class: "bdr", tabindex: 0, role: "group", "aria-label": "Check rows", "data-lm-suppress-shortcuts": "true" },
    h("header", {}, jobs, saved, finish),
    problem,
    written,
    h(
      "div",
      { class: "bdr-columns" },
      h("section", { class: "bdr-box" }, h("header", {}, title, back), cells, search, choices, save, others, last),
      h("div", { class: "bdr-side" }, side.element, h("section", { class: "bdr-box" }, h("h2", {}, "History"), history)),
    ),
    h("p", { class: "bdr-dim bdr-hint" }, "Click here to answer by key."),
    spoken,
  );
  search.hidden = back.hidden = save.hidden = true;
  host.append(root);

  /** Rebuild a part only if it changed, or a poll would take the focus from it.
   * @type {(element: Element, of: unknown, build: () => (Node | string)[]) => void} */
  function draw(element, of, build) {
    if (drawn.get(element) === JSON.stringify(of)) return;
    drawn.set(element, JSON.stringify(of));
    const focused = element.contains(document.activeElement);
    element.replaceChildren(...build());
    if (focused) focus();
  }

  const focus = () => (search.hidden ? root : search).focus({ preventScroll: true });

  /** @param {{type: string} & Record<string, unknown>} message */
  async function request(message) {
    // A key that comes before the next row does is not an answer to that row.
    if (busy || stopped) return;
    const [number, acts] = [++requests, message.type !== "state" || "open" in message];
    const wanted = acts ? /** @type {number | undefined} */ (message.open) : open;
    busy = acts;
    clearTimeout(timer);
    /** @type {Partial<State>} */
    const reply = await send({ ...message, open: wanted, showing: state?.card?.row }).catch(() => ({
      error: "The review does not reply, so nothing more is saved. Start it again to go on from your last answer.",
    }));
    if (number !== requests) return;
    busy = false;
    if (reply.error || acts) say(problem, reply.error ?? "");
    if (reply.error) {
      if (acts) request({ type: "state" });
      return;
    }
    open = wanted;
    show(/** @type {State} */ (reply));
    if (reply.working) timer = setTimeout(() => request({ type: "state" }), POLL_MS);
  }

  /** @param {number | undefined} row */
  function revisit(row) {
    request({ type: "state", open: row });
    focus();
  }

  /** @param {string} choice */
  function answer(choice) {
    if (!state?.card) return;
    const { row, answer: earlier } = state.card;
    request({ type: "answer", row, choice, ticked: [...ticked], remark: remark.value, change: Boolean(earlier) });
    focus();
  }

  /** A class answers its row. A tag is only ticked, as there may be more.
   * @param {string} name */
  function pick(name) {
    if (state?.kind !== "tags") return answer(name);
    if (busy || state.card?.closed?.includes(name)) return;
    if (!ticked.delete(name)) ticked.add(name);
    say(spoken, `${name}: ${ticked.has(name) ? "ticked" : "not ticked"}`);
    [search.value, selected] = ["", 0];
    showChoices();
    focus();
  }

  function showChoices() {
    if (!state || state.kind === "number") return;
    const [keys, earlier, closed] = [keysOf(state.classes), state.card?.answer?.true, state.card?.closed ?? []];
    const tags = state.kind === "tags";
    const all = keys.length > 0 || (tags && !search.value.trim());
    const names = all ? state.classes : matching(state.classes, search.value);
    selected = Math.max(0, Math.min(selected, names.length - 1));
    draw(choices, [names, all, selected, earlier, [...ticked], closed], () =>
      names.map((name, at) => {
        const current = all ? !tags && name === earlier : at === selected;
        const made = button(name, keys[at] ?? (current ? "Enter" : ""), () => pick(name));
        if (keys[at] === name) made.firstChild?.remove();
        if (current) made.setAttribute("aria-current", "true");
        if (tags) made.setAttribute("aria-pressed", `${ticked.has(name)}`);
        made.disabled = closed.includes(name);
        if (made.disabled) made.append(h("span", { class: "bdr-dim" }, "verified"));
        return made;
      }),
    );
    say(/** @type {Element} */ (save.lastChild), `Save: ${[...ticked].join(", ") || "no tags"}`);
    say(/** @type {Element} */ (unsure.lastChild), ticked.size ? "Can't tell the rest" : "Can't tell");
    if (search.value) say(spoken, names[selected] ?? "Nothing matches.");
  }

  /** @param {State} next */
  function show(next) {
    const { card } = next;
    const moved = card?.row !== state?.card?.row;
    const [latest] = next.history;
    const verdict = latest ? `Row ${latest.name}: ${verdictOf(latest)}.` : "";
    const news = moved || next.met !== state?.met;
    state = next;
    search.hidden = next.kind !== "number" && keysOf(next.classes).length > 0;
    none.hidden = next.kind !== "class";
    if (next.kind === "number") filled(search, { placeholder: "Type a number, then Enter", "aria-label": "Score" }, []);
    save.hidden = next.kind !== "tags";
    if (next.kind === "tags") {
      filled(search, { placeholder: "Type a tag, then Enter to tick it", "aria-label": "Find a tag" }, []);
      filled(choices, { "aria-label": "The true tags", "data-tags": search.hidden ? "few" : "many" }, []);
    }
    if (!search.hidden) {
      say(/** @type {Element} */ (undo.firstChild), "Ctrl Z");
      undo.setAttribute("aria-keyshortcuts", "Control+Z");
      if (document.activeElement === root) focus();
    }
    if (moved) {
      cells.replaceChildren(...(card?.cells ?? []).map(cellView));
      [cells.scrollTop, selected, search.value, remark.value] = [0, 0, "", card?.answer?.remark ?? ""];
      ticked = new Set(card?.ticked);
    }
    const idle = next.working ? "Picking the next rows…" : "No row is left to check for this job.";
    const question = card?.answer ? `you said ${card.answer.true}` : QUESTIONS[next.kind];
    say(title, card ? `Row ${card.name} · ${question}` : idle);
    back.hidden = !card?.answer;
    choices.inert = unsure.disabled = none.disabled = save.disabled = !card;
    undo.disabled = !latest;
    finish.disabled = next.finishing;
    say(finish, next.finishing ? "Writing the results…" : "Finish");
    finish.classList.toggle("bdr-ready", next.met);
    say(saved, `${next.answered} answered by ${next.checker} · saved in ${next.sheet}`);
    say(written, next.written);
    showChoices();
    draw(jobs, [next.jobs, next.job], () =>
      next.jobs.map((job) => {
        const made = button(JOBS[job] ?? job, "", () => request({ type: "job", job }));
        return filled(made, { "aria-pressed": `${job === next.job}` }, []);
      }),
    );
    draw(last, [latest, next.revealed], () => [
      h("span", { class: latest?.wrong ? "bdr-wrong" : "" }, verdict || "A row's label stays hidden until you answer."),
      ...next.revealed.map(({ name, value }) => h("span", { class: "bdr-dim" }, `${name}: ${value.slice(0, 80)}`)),
    ]);
    draw(history, next.history, () =>
      next.history.map((entry) => {
        const text = verdictOf(entry) + (entry.remark && ` (${entry.remark})`);
        const made = button(text, "", () => revisit(entry.row));
        made.prepend(h("span", { class: "bdr-dim" }, entry.name));
        return h("li", { class: entry.wrong ? "bdr-wrong" : "" }, made);
      }),
    );
    side.show(next);
    if (news) {
      const text = cells.innerText.slice(0, 500);
      say(spoken, `${verdict} ${next.met ? next.goal : ""} ${title.textContent} ${text}`);
    }
  }

  /** @type {(event: KeyboardEvent) => (() => void) | undefined} */
  function actionOf({ key, target, ctrlKey, metaKey, altKey }) {
    if (!state) return undefined;
    if (target === remark) return key === "Enter" || key === "Escape" ? focus : undefined;
    const typing = target === search && search.value !== "";
    if (ctrlKey || metaKey || altKey) return key === "z" && !altKey && !typing ? () => undo.click() : undefined;
    if (state.kind === "number" && (typing || /^[-\d.]$/.test(key))) {
      search.focus();
      return key === "Enter" ? () => answer(search.value.trim()) : undefined;
    }
    if (typing) {
      const step = { ArrowDown: 1, ArrowUp: -1 }[key];
      const name = matching(state.classes, search.value)[selected];
      if (key === "Enter" && name !== undefined) return () => pick(name);
      return step ? () => ((selected += step), showChoices()) : undefined;
    }
    const name = state.classes[keysOf(state.classes).indexOf(key)];
    if (name !== undefined) return () => pick(name);
    if (key === "Enter" && !save.hidden && [root, search, cells].some((each) => each === target)) return () => save.click();
    if (key === "/") return () => remark.focus();
    if (key === "Escape" && open !== undefined) return () => revisit(undefined);
    const pressed = { "?": unsure, "-": none.hidden ? undefined : none, u: search.hidden ? undo : undefined }[key];
    if (!pressed && /^\S$/.test(key) && !search.hidden) search.focus();
    return pressed && (() => pressed.click());
  }

  root.addEventListener("keydown", (event) => {
    const act = event.isComposing ? undefined : actionOf(event);
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    // A key that is held down must not answer rows that nobody saw.
    if (!event.repeat) act();
  });
  search.oninput = () => ((selected = 0), showChoices());
  request({ type: "state" });
  return { root, stop: () => void (stopped = true) };
}

/** The page of the review command.
 * @type {(host: HTMLElement, address: string) => void} */
export function served(host, address) {
  const { root } = mount(host, async (message) => {
    const headers = { "Content-Type": "application/json" };
    const signal = AbortSignal.timeout(NO_REPLY_MS);
    const response = await fetch(address, { method: "POST", headers, body: JSON.stringify(message), signal });
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  });
  root.focus();
  // The review is all that this page holds, so a click beside it must not lose the keys.
  document.addEventListener("keydown", (event) => {
    if (event.target !== document.body || event.key === "Tab") return;
    root.focus();
    if (!root.dispatchEvent(new KeyboardEvent("keydown", event))) event.preventDefault();
  });
}

/** The widget. Every view hears every reply, so each request has an id.
 * @param {{model: any, el: HTMLElement}} context */
function render({ model, el }) {
  /** @type {Map<number, (state: State) => void>} */
  const waiting = new Map();
  /** @param {{id: number, state: State}} reply */
  function hear({ id, state }) {
    waiting.get(id)?.(state);
    waiting.delete(id);
  }
  model.on("msg:custom", hear);
  const { stop } = mount(
    el,
    (message) =>
      new Promise((resolve) => {
        const id = Math.random();
        waiting.set(id, resolve);
        model.send({ id, message });
        const error = "The kernel is busy, or was restarted. Wait for it, or run this cell again.";
        setTimeout(() => hear({ id, state: /** @type {State} */ ({ error }) }), NO_REPLY_MS);
      }),
  );
  return () => {
    stop();
    model.off("msg:custom", hear);
  };
}

export default { render };
