// Taking a rater's answers, and none that they cannot have meant.

const PAUSE_MS = 500;  // A second press, or the next letter of a word, comes sooner than this.
const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const boxes = findAll("fieldset input");
const choices = findAll(".choices [value]");
const note = find("#note");
const dialog = find("dialog");
const tab = (sessionStorage.tab ??= String(Math.random()));
const undoStack = [];  // The requests that would take each answer back, newest last.
let shown = null;
let sending = false;
let pause = null;
let justAnswered = false;  // Whether the last key or click was an answer. A U after that is meant, however soon.
let afterSending = null;
let unseen = [];  // The parts of the page that must be on screen once before the case is answered.

function setText(selector, text) {
  Object.assign(find(selector), { textContent: text ?? "", hidden: !text });
}

function warn(text) {
  setText("#problem", text);
  find("#problem").scrollIntoView({ block: "nearest" });
}

function showBusy() {
  document.body.ariaBusy = sending || pause !== null;
}

function waitForPause() {
  clearTimeout(pause);
  pause = setTimeout(() => {
    pause = null;
    showBusy();
  }, PAUSE_MS);
  showBusy();
}

function isOnScreen(part) {
  const { top, bottom } = part.getBoundingClientRect();
  const frame = part.closest("fieldset")?.getBoundingClientRect() ?? { top: 0, bottom: innerHeight };
  const lowest = Math.min(innerHeight, frame.bottom, find("footer").getBoundingClientRect().top);
  return top + Math.min(bottom - top, 60) <= lowest + 1 && bottom > Math.max(0, frame.top);
}

function noteSeen() {
  for (const part of unseen) part.classList.toggle("seen", isOnScreen(part));
  unseen = unseen.filter((part) => !part.matches(".seen"));
}

// A long question would cover the case, so it goes after the case and is not cut short.
function placeQuestion() {
  const question = find("#question");
  if (question?.offsetHeight > innerHeight * 0.2) find("#long-question").append(question);
}

function mark(label) {
  for (const box of boxes) box.checked = label?.includes(box.value) ?? false;
  for (const choice of choices) choice.classList.toggle("chosen", choice.value === label);
}

function drawSaved({ key, number, answer, excerpt }) {
  find("#saved").hidden = false;
  find("#saved b").textContent = `Saved case ${number}: ${answer}`;
  find("#saved span").textContent = excerpt;
  find("#saved button").onclick = () => reopen(key);
}

function draw({ total, labelled, skipped, saved, conflict, notices, case: next }) {
  shown = next;
  find("#count").textContent = `${labelled} of ${total} ${document.body.dataset.done}${skipped ? `, ${skipped} skipped` : ""}`;
  Object.assign(find("progress"), { max: total, value: labelled });
  if (saved) drawSaved(saved);
  setText("#notices", notices.join(" "));
  setText("#problem", conflict);
  document.body.classList.toggle("finished", !next);
  find("#reopened").hidden = !next || next.answer.label === null || Boolean(conflict);
  find("#done").hidden = Boolean(next);
  find("#done h1").textContent = skipped ? "That was the last one." : "All done. Thank you.";
  find("#revisit").hidden = Boolean(next) || !skipped;
  find("#case").replaceChildren(...(next ? casePanels(next) : []));
  note.value = next?.answer.note ?? "";
  mark(next?.answer.label ?? next?.ticked);
  placeQuestion();
  find("#case").focus({ preventScroll: true });
  find("fieldset")?.scrollTo(0, 0);
  scrollTo(0, 0);
  unseen = findAll(".panel.answer, .opinion, fieldset label, #long-question > :not(.seen)");  // The question is read once.
  noteSeen();
  waitForPause();
}

function drawList({ answers, notices }) {
  const lines = answers.reverse().map(({ key, number, answer, excerpt, note }) => {
    const line = element("button", "", element("b", "", `Case ${number}: ${answer}`), element("small", "", excerpt));
    if (note) line.append(element("small", "", `Note: ${note}`));
    line.onclick = () => reopen(key);
    return line;
  });
  if (notices.length) setText("#notices", notices.join(" "));
  find("dialog div").replaceChildren(...(lines.length ? lines : ["There are none yet."]));
  dialog.showModal();
}

// The next case shows only once the server has answered, and it answers only once the label is on disk.
async function send(request, onReply = draw) {
  if (sending) return;
  sending = true;
  showBusy();
  const unsaved = request.seen ? "That was not saved. " : "";
  let isDone = false;
  try {
    const reply = await fetch(location.href, { method: "POST", body: JSON.stringify({ tab, ...request }) });
    if (reply.ok) onReply(await reply.json());
    else warn(unsaved + await reply.text());
    isDone = reply.ok && find("#problem").hidden;
  } catch {
    warn(`${unsaved}The program behind this page has stopped. Earlier labels are safe: start it again, and open the new address.`);
  } finally {
    find("#undo").disabled = !undoStack.length;
    sending = false;
    showBusy();
    const waiting = afterSending;
    afterSending = null;
    waiting?.(isDone);
  }
}

function sayTooSoon(what) {
  if (sending) afterSending ??= (isDone) => isDone && sayTooSoon(what);
  else if (find("#problem").hidden) setText("#problem", `${what} came too soon after the last, and did nothing.`);
}

function reopen(key) {
  dialog.close();
  send({ action: "open", key });
}

function answer(action, label) {
  if (!shown) return;
  if (sending || pause !== null) return sayTooSoon("That click");
  noteSeen();
  if (action === "label" && unseen.length) {
    setText("#problem", `Nothing is saved yet: there is more to ${boxes.length ? "tick" : "read"}. Answer again once you have seen it.`);
    unseen[0].scrollIntoView({ block: "start" });
    return waitForPause();
  }
  const { key, answer: seen } = shown;
  const given = { label: action === "skip" ? seen.label : label, note: note.value.trim() };
  justAnswered = true;
  send({ action, key, seen, ...given }, (state) => {
    draw(state);
    if (state.saved) undoStack.push({ action: "undo", key, seen: given, label: seen.label, note: given.note });
  });
}

function undo() {
  if (sending && !justAnswered) return sayTooSoon("That click");
  justAnswered = false;
  if (sending) {  // If the answer is not saved, the one before it must not be taken back in its place.
    afterSending = (isDone) => isDone && undo();
    return;
  }
  if (!undoStack.length) return;
  send(undoStack.at(-1), (state) => {
    const { seen } = undoStack.pop();
    draw(state);
    if (state.saved && boxes.length && state.case.answer.label === null) mark(seen.label);  // One tick can then be changed.
  });
}

for (const choice of choices) choice.onclick = () => answer("label", choice.value);
find("#save")?.addEventListener("click", () => answer("label", boxes.filter((box) => box.checked).map((box) => box.value)));
find("#skip").onclick = () => answer("skip");
find("#remove").onclick = () => answer("undo", null);
find("#undo").onclick = undo;
find("#revisit").onclick = () => send({ action: "revisit" });
find("#list").onclick = () => send({ action: "list" }, drawList);
addEventListener("scroll", noteSeen, { capture: true, passive: true });
addEventListener("resize", placeQuestion);

// The second half of a slow double click would answer the next case.
find("footer").addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(), { capture: true });

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || dialog.open) return;
  if (event.target === note) {  // Enter is a new line. If it ended the note, the next word's letters would be answers.
    if (event.key === "Escape") find("#case").focus({ preventScroll: true });
    return;
  }
  if (/^(Enter| )$/.test(event.key) && event.target.matches("button, summary")) return;
  // On a keyboard with no Latin letters, or no digits without Shift, the key's place stands in for them.
  const key = /^(\w|Enter)$/.test(event.key) ? event.key : event.code.match(/^(?:Key|Digit)(.)$/)?.[1];
  if (!key) return;
  const control = find(`[aria-keyshortcuts="${key}" i]`);
  if (control?.id === "undo" && justAnswered && !event.repeat) return undo();
  justAnswered = false;
  if (!control?.getClientRects().length) return waitForPause();  // Someone may be typing, in the belief that the note is open.
  event.preventDefault();
  if (control.contains(note)) return note.focus();
  const isEarly = event.repeat || sending || pause !== null;
  if (control.type === "checkbox" && !event.repeat && !sending) {  // A tick saves nothing, so it is never too early.
    control.scrollIntoView({ block: "nearest" });
    control.click();
  } else if (isEarly) sayTooSoon("That key");
  else control.click();
  if (isEarly) waitForPause();
});

send({ action: "show" });
