// Drawing a case's panels. Every text is set as text, and never as markup.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function withImages(text, images) {
  return text.split(/(\[evenhand image [0-9a-f]+\])/).map((piece) => {
    if (!Object.hasOwn(images, piece)) return piece;
    const { source, note } = images[piece];
    if (note) return element("small", "no-image", note);
    const image = Object.assign(element("img", "shown"), { src: source, alt: "An image", title: "Click to enlarge" });
    image.onclick = () => image.classList.toggle("whole");
    return image;
  });
}

// Phones draw no scroll bar, so a block that is too wide says so.
const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollWidth > target.clientWidth + 1) target.parentNode.classList.add("overflowing");
  }
});

function shaped(content) {
  const scroller = element("div", "scroll", content);
  const hint = element("small", "", element("span", "", "Scroll sideways for more."));
  const whole = element("div", "shaped", hint, scroller);
  if (content.matches("pre")) {
    const wrap = element("button", "link", "Wrap lines");
    wrap.onclick = () => (wrap.textContent = whole.classList.toggle("wrapped") ? "Unwrap lines" : "Wrap lines");
    hint.append(wrap);
  }
  widths.observe(scroller);
  return whole;
}

function block({ kind, text, rows }, images) {
  if (kind === "code") return shaped(element("pre", "", ...withImages(text, images)));
  if (kind !== "table") return element("div", kind, ...withImages(text, images));
  const cell = (tag, words) => element(tag, "", element("div", "", ...withImages(words, images)));
  const row = (cells, place) => element("tr", "", ...cells.map((words) => cell(place ? "td" : "th", words)));
  return shaped(element("table", "", ...rows.map(row)));
}

function passage({ blocks, heading, role, details }, images) {
  const words = element("div", "text", ...blocks.map((each) => block(each, images)));
  if (!heading) return words;
  if (role && !blocks.length) words.append(element("i", "plain", "Nothing."));
  const message = element("div", "message", element("small", "", `${heading} ${details}`.trim()), words);
  message.classList.toggle("graded", role === (document.body.dataset.graded ?? "assistant"));
  message.classList.toggle("aside", !role);
  return message;
}

function panel({ name, title, passages }, images) {
  const body = passages.map((each) => passage(each, images));
  if (!body.length) body.push(element("i", "plain", "This answer is blank."));
  const folded = name === "system" && body[0].textContent.length > 400;
  const kind = /^(answer|input|instruction|context|system|expected)$/.test(name) ? name : "";
  return element(folded ? "details" : "section", `panel ${kind}`, element(folded ? "summary" : "h2", "", title), ...body);
}

function opinion({ rater, answers, note }) {
  const lines = answers.map((answer) => element("b", "text", answer));
  return element("div", "opinion", element("small", "text", rater), ...lines, element("div", "text", note));
}

function casePanels({ given, answers, after, images, opinions }) {
  widths.disconnect();
  const drawn = (panels) => panels.map((each) => panel(each, images));
  const panels = [...drawn(given), element("div", "answers", ...drawn(answers)), ...drawn(after)];
  if (!opinions) return panels;
  const said = element("div", "opinions", ...opinions.map(opinion));
  // First, or on a phone the dispute would show only after both sides had been scrolled through.
  return [element("section", "panel", element("h2", "", "What the raters said"), said), ...panels];
}

