// Each image is in the file once. Its other copies are filled in from that one.
const roots = [document, ...[...document.querySelectorAll("template")].map((template) => template.content)];
const everywhere = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
const originals = new Map(everywhere("img[data-image]").map((image) => [image.dataset.image, image]));
const fillInImages = (parent) => {
  for (const copy of parent.querySelectorAll("img[data-copy]:not([src])")) {
    Object.assign(copy, { src: originals.get(copy.dataset.copy).src, alt: "An image" });
  }
};

// Only a page of rows is ever in the document, so a list of tens of thousands opens and filters at once.
for (const listing of document.querySelectorAll(".listing")) {
  const [controls, search, status, shown, rest, more] = [
    ".controls", "input", "[role=status]", ".rows", "template", "button",
  ].map((selector) => listing.querySelector(selector));
  const filters = [...controls.querySelectorAll("select")];
  const rows = [...shown.children, ...rest.content.children];
  const page = Number(listing.dataset.page);
  const texts = [];
  let limit = page;

  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const wanted = filters.map((filter) => filter.value).filter(Boolean);
    const matching = rows.filter((row, place) =>
      wanted.every((flag) => row.dataset.flags.split(" ").includes(flag)) &&
      words.every((word) => (texts[place] ??= row.textContent.toLowerCase()).includes(word)));
    shown.replaceChildren(...matching.slice(0, limit));
    fillInImages(shown);
    status.textContent = matching.length
      ? `Showing ${shown.children.length.toLocaleString("en")} of ${matching.length.toLocaleString("en")}.`
      : "Nothing matches.";
    more.hidden = matching.length <= limit;
  };
  controls.addEventListener("input", () => { limit = page; draw(); });
  more.addEventListener("click", () => { limit += 4 * page; draw(); });
  controls.hidden = false;
  draw();
}
