const find = (selector) => document.querySelector(selector);
const boxes = [...document.querySelectorAll("fieldset input")];
const choices = [...document.querySelectorAll(".choices [value]")];
const note = find("#note");
const tab = (sessionStorage.tab ??= String(Math.random()));
const undoStack = [];  // The requests that would take each answer back, newest last.
let shown = null;
let busy = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);  // A string becomes text, never markup.
  return made;
}

function speakerClass(speaker) {
  if (speaker === (document.body.dataset.graded ?? "assistant")) return "graded";
  if (/^(tool|step|assistant )/.test(speaker)) return "aside";
  return "";
}

function withImages(text) {
  return text.split(/(\[evenhand image [0-9a-f]+\])/).map((piece) => {
    if (!Object.hasOwn(shown.images, piece)) return piece;
    const { source, note } = shown.images[piece];
    if (note) return element("small", "no-image", note);
    const image = Object.assign(element("img", "shown"), { src: source, alt: "An image", title: "Click to enlarge" });
    image.onclick = () => image.classList.toggle("whole");
    return image;
  });
}

function passage([speaker, text]) {
  const words = element("div", "text", ...withImages(text));
  if (!speaker) return words;
  const heading = element("small", "", speaker.replace(/ \(step \d+\)/, ""));
  return element("div", `message ${speakerClass(speaker)}`, heading, words);
}

function panel({ name, title, passages }) {
  const folded = name === "system" && passages[0][1].length > 400;
  const body = passages.length ? passages.map(passage) : [element("i", "plain", "This answer is blank.")];
  const kind = /^(answer|input|instruction|context|system|expected)$/.test(name) ? name : "";
  return element(folded ? "details" : "section", `panel ${kind}`, element(folded ? "summary" : "h2", "", title), ...body);
}

function mark(label) {
  for (const box of boxes) box.checked = label?.includes(box.value) ?? false;
  for (const choice of choices) choice.classList.toggle("chosen", choice.value === label);
}

function draw({ total, labelled, skipped, case: next }) {
  shown = next;
  find("#count").textContent = `${labelled} of ${total} labelled${skipped ? `, ${skipped} skipped` : ""}`;
  Object.assign(find("progress"), { max: total, value: labelled });
  document.body.classList.toggle("finished", !next);
  find("#done").hidden = Boolean(next);
  find("#done h1").textContent = skipped ? "That was the last one." : "All done. Thank you.";
  find("#revisit").hidden = Boolean(next) || !skipped;
  find("#case").replaceChildren(...(next ? [...next.given.map(panel), element("div", "answers", ...next.answers.map(panel))] : []));
  note.value = next?.answer.note ?? "";
  mark(next?.answer.label);
  find("#case").focus({ preventScroll: true });
  find("fieldset")?.scrollTo(0, 0);
  scrollTo(0, 0);
}

function warn(text) {
  Object.assign(find("#problem"), { textContent: text ?? "", hidden: !text });
}

// The next case shows only once the server has answered, and it answers only once the label is on disk.
// Keys are ignored meanwhile, so that none lands on a case that nobody has seen.
async function send(request, onSaved) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  const unsaved = request.key ? "That was not saved. " : "";
  try {
    const reply = await fetch(location.href, { method: "POST", body: JSON.stringify({ tab, ...request }) });
    if (!reply.ok) return warn(unsaved + await reply.text());
    const state = await reply.json();
    draw(state);
    warn(state.conflict);
    onSaved?.(!state.conflict);
  } catch {
    warn(`${unsaved}The program behind this page has stopped. Earlier labels are safe: start it again, and open the new address.`);
  } finally {
    find("#undo").disabled = !undoStack.length;
    document.body.ariaBusy = busy = false;
  }
}

function answer(action, label) {
  if (!shown) return;
  const { key, answer: seen } = shown;
  const given = { label: action === "skip" ? seen.label : label, note: note.value.trim() };
  send({ action, key, seen, ...given }, (saved) => {
    if (saved) undoStack.push({ action: "undo", key, seen: given, label: seen.label, note: given.note });
  });
}

for (const choice of choices) choice.onclick = () => answer("label", choice.value);
find("#save")?.addEventListener("click", () => answer("label", boxes.filter((box) => box.checked).map((box) => box.value)));
find("#skip").onclick = () => answer("skip");
find("#revisit").onclick = () => send({ action: "revisit" });
find("#undo").onclick = () => send(undoStack.at(-1), (saved) => {
  const { seen } = undoStack.pop();
  if (saved && boxes.length) mark(seen.label);  // One tick can then be changed, without making them all again.
});

// The second half of a double click would answer the next case.
find(".choices").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === note) {
    if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey)) return;
    event.preventDefault();
    return find("#case").focus({ preventScroll: true });
  }
  if (event.key === "Enter" && event.target.matches("button, summary")) return;
  // On a keyboard with no Latin letters, or no digits without Shift, the key's place stands in for them.
  const key = /^(\w|Enter)$/.test(event.key) ? event.key : event.code.match(/^(?:Key|Digit)(.)$/)?.[1];
  const control = key && find(`[aria-keyshortcuts="${key}" i]`);
  if (!control?.getClientRects().length) return;
  event.preventDefault();
  if (event.repeat || busy) return;
  if (control.type === "checkbox") control.scrollIntoView({ block: "nearest" });
  control.click();
});

send({ action: "show" });
