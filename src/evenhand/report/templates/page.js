// Each image is in the file once. Its other copies are filled in from that one.
const roots = [document, ...[...document.querySelectorAll("template")].map((template) => template.content)];
const everywhere = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
const originals = new Map(everywhere("img[data-image]").map((image) => [image.dataset.image, image]));
const fillInImages = (parent) => {
  for (const copy of parent.querySelectorAll("img[data-copy]:not([src])")) {
    Object.assign(copy, { src: originals.get(copy.dataset.copy).src, alt: "An image" });
  }
};

// A score's row shows the start of its input and output. They are copied here, so that the file holds each once.
const addExcerpts = (parent) => {
  for (const details of parent.querySelectorAll(".scored:not(:has(.excerpt)) details")) {
    details.parentElement.prepend(...[...details.querySelectorAll(".main")].map((text) =>
      Object.assign(document.createElement("small"), {
        className: "excerpt", textContent: `${text.previousElementSibling.textContent}: ${text.textContent.slice(0, 300)}`,
      })));
  }
};

// One list, with its search and its filters. A row has marks, and is shown if it has every mark that is chosen.
// Only a page of rows is ever in the document, so a list of tens of thousands opens and filters at once.
class Listing {
  constructor(element, number) {
    const find = (selector) => element.querySelector(selector);
    this.element = element;
    this.name = `list${number}`;
    this.search = find("input");
    this.selects = [...find(".controls").querySelectorAll("select")];
    this.status = find("[role=status]");
    this.shown = find(".rows");
    this.more = find(":scope > .more");
    this.clear = find(".clear");
    this.rows = [...this.shown.children, ...find(":scope > template").content.children].map((row) => ({
      element: row, marks: row.dataset.flags.split(" "), text: null,
    }));
    this.marks = new Set(this.rows.flatMap((row) => row.marks));
    this.page = Number(element.dataset.page);

    const changed = () => { this.draw(this.page); this.writeAddress(); };
    find(".controls").addEventListener("input", changed);
    find(".controls").addEventListener("submit", (event) => event.preventDefault());
    this.clear.addEventListener("click", () => { this.choose([], ""); changed(); this.search.focus(); });
    this.more.addEventListener("click", () => this.draw(this.shown.children.length + 4 * this.page));
    find(".controls").hidden = false;
  }

  get chosen() {
    return this.selects.map((select) => select.value).filter(Boolean);
  }

  choose(marks, words) {
    this.search.value = words;
    for (const select of this.selects) {
      select.value = [...select.options].find((option) => marks.includes(option.value))?.value ?? "";
    }
  }

  // The choices are kept in the page's address, so Back, a reload and a copied link all bring them back.
  readAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    this.choose((address.get(this.name) ?? "").split(" "), address.get(`${this.name}-search`) ?? "");
    this.draw(this.page);
  }

  addressOf(marks, words) {
    const address = new URLSearchParams(location.hash.slice(1));
    for (const [key, value] of [[this.name, marks], [`${this.name}-search`, words]]) {
      if (value) address.set(key, value);
      else address.delete(key);
    }
    return `#${address}`;
  }

  writeAddress() {
    try {
      history.replaceState(null, "", this.addressOf(this.chosen.join(" "), this.search.value));
    } catch {
      // A page in a sandboxed frame has no address of its own.
    }
  }

  reveal() {
    this.element.scrollIntoView();
    this.element.focus({ preventScroll: true });
  }

  draw(limit) {
    const words = plain(this.search.value).split(/\s+/).filter(Boolean);
    const found = this.rows.filter((row) => words.every((word) => (row.text ??= plain(row.element.textContent)).includes(word)));
    const having = (marks) => found.filter((row) => marks.every((mark) => row.marks.includes(mark)));
    const chosen = this.chosen;
    const matching = having(chosen);
    this.shown.replaceChildren(...matching.slice(0, limit).map((row) => row.element));
    fillInImages(this.shown);
    addExcerpts(this.shown);
    this.status.textContent = matching.length
      ? `Showing ${figure(this.shown.children.length)} of ${figure(matching.length)} ${this.element.dataset.noun}.`
      : "Nothing matches.";
    this.more.hidden = matching.length <= limit;
    this.clear.hidden = !chosen.length && !words.length;
    for (const select of this.selects) countOptions(select, having(chosen.filter((mark) => mark !== select.value)));
  }
}

const plain = (text) => text.normalize().toLowerCase();
const figure = (count) => count.toLocaleString("en");

// Each option says how many rows it would leave, given the other choices.
function countOptions(select, rows) {
  const counts = new Map();
  for (const row of rows) for (const mark of row.marks) counts.set(mark, (counts.get(mark) ?? 0) + 1);
  for (const option of select.options) {
    if (option.value) option.text = `${option.dataset.text} (${figure(counts.get(option.value) ?? 0)})`;
  }
}

const listings = [...document.querySelectorAll(".listing")].map((element, index) => new Listing(element, index + 1));
for (const event of ["pageshow", "hashchange"]) {
  addEventListener(event, () => listings.forEach((listing) => listing.readAddress()));
}
listings.forEach((listing) => listing.readAddress());
listings.find((listing) => !listing.clear.hidden)?.reveal();

// The lists come after the figures, which may be many screens down.
const navigation = document.querySelector("nav");
for (const listing of listings) {
  const button = Object.assign(document.createElement("button"), { textContent: `Go to the ${listing.element.dataset.title}` });
  button.addEventListener("click", () => listing.reveal());
  navigation.append(button);
}
navigation.hidden = !listings.length || listings.length > 4;

// A figure opens its rows in its section's list or, if that has none, in a later one. With no such rows it stays text.
for (const link of document.querySelectorAll("a[data-marks]")) {
  const section = link.closest("section");
  const own = listings.filter((listing) => section.contains(listing.element));
  const later = listings.filter((listing) => section.compareDocumentPosition(listing.element) & Node.DOCUMENT_POSITION_FOLLOWING);
  const marks = link.dataset.marks.split(" ");
  const listing = (own.length ? own : later).find((each) => marks.every((mark) => each.marks.has(mark)));
  if (!listing) continue;
  link.href = `#${new URLSearchParams({ [listing.name]: link.dataset.marks })}`;
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    location.hash = listing.addressOf(link.dataset.marks, "");
    listing.readAddress();
    listing.reveal();
  });
}
