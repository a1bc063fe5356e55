"use strict";

const PAGE = 20;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const linked = () => document.getElementById(new URLSearchParams(`id=${location.hash.slice(1)}`).get("id"));

/* A task's link opens its figures, and printing opens everything. */
function setUpFolds() {
  const openLinked = () => {
    if (linked()?.matches(".task")) all(".fold", linked()).slice(0, -2).forEach((fold) => (fold.open = true));
  };
  addEventListener("hashchange", openLinked);
  openLinked();
  let closed = [];
  addEventListener("beforeprint", () => {
    closed = all("details:not([open])");
    closed.forEach((fold) => (fold.open = true));
  });
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)));
}

/* An element with attributes and children. A string stays text, and a child that is false is left out. */
function element(tag, attributes, ...children) {
  const isDrawn = ["svg", "g", "rect", "use"].includes(tag);
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function setUpCharts() {
  for (const button of all(".save")) {
    const href = button.parentElement.querySelector("img").src;
    button.addEventListener("click", () => element("a", { href, download: button.value }).click());
  }
}

/* A click puts the best first, and another the worst. Rows with no score stay last. */
function setUpSorting() {
  for (const button of all(".sort")) {
    const head = button.parentElement;
    const body = head.closest("table").tBodies[0];
    button.addEventListener("click", () => {
      const sign = head.ariaSort === "descending" ? -1 : 1;
      for (const each of head.parentElement.cells) each.ariaSort = null;
      head.ariaSort = sign > 0 ? "descending" : "ascending";
      const order = (row) => sign * (row.cells[head.cellIndex].dataset.order ?? sign * Number.MAX_VALUE);
      body.append(...[...body.rows].sort((one, other) => order(one) - order(other)));
    });
  }
}

function setUpMethods() {
  const paragraph = document.getElementById("paragraph");
  document.getElementById("copy").addEventListener("click", async ({ target }) => {
    getSelection().selectAllChildren(paragraph);
    try {
      await navigator.clipboard.writeText(paragraph.innerText);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Selected: now copy it";
    }
  });
}

/* Show one model's boxes, by its number, or with "" every model's. */
function showBoxes(within, number) {
  for (const boxes of all(".picture .answer", within)) {
    boxes.classList.toggle("off", number !== "" && boxes.dataset.number !== number);
  }
}

function text(value, kind = "") {
  const isLong = value.length > (kind === "written" ? 240 : 400) || value.split("\n").length > 10;
  const part = element(isLong ? "summary" : "span", { class: `text ${kind}` }, value);
  return isLong ? element("details", { class: "long" }, part) : part;
}

function boxesOf(card, looks) {
  const share = (value) => `${100 * value}%`;
  const outline = ([left, top, right, bottom]) => ["casing", "edge"].map((kind) =>
    element("rect", { class: kind, x: share(left), y: share(top), width: share(right - left), height: share(bottom - top) }));
  const answers = card.replies.filter((reply) => reply.boxes).map(({ model, boxes }) => {
    const [colour, marker] = looks[model];
    const along = (box) => box[0] + ((box[2] - box[0]) * (model + 1)) / (looks.length + 1);
    const markers = boxes.map((box) => element("use", { href: `#m${marker}`, x: share(along(box)), y: share(box[3]) }));
    return element("g", { class: `answer c${colour}`, "data-number": model }, boxes.flatMap(outline), markers);
  });
  return element("svg", { "aria-hidden": true }, element("g", { class: "gold" }, card.boxes.flatMap(outline)), answers);
}

function picturesOf(card, looks) {
  const pictures = card.pictures.map((src, at) => src.omitted
    ? element("p", { class: "quiet" }, `This picture is left out: ${src.omitted}.`)
    : element("button", { type: "button", class: "enlarge", "aria-label": `Enlarge image ${at + 1}` },
      element("span", { class: "picture" }, element("img", { src, alt: `Image ${at + 1} of the item` }), card.boxes && boxesOf(card, looks))));
  const key = card.boxes && element("p", { class: "key" }, "Gold is a white band, and a model’s box is dashed and has its marker.");
  return element("div", { class: "pictures" }, pictures, key);
}

/* One model's line: its verdict and the reason for it come first, and its thought is folded. */
function lineOf(reply, isOpen, isPicked) {
  const folded = (title, value) => value && element("details", { class: "inner" }, element("summary", {}, title), element("p", { class: "text" }, value));
  return element("div", { class: `line reply${isPicked ? " picked" : ""}` },
    document.getElementById("models").content.children[reply.model].cloneNode(true),
    element("div", {},
      element("span", { class: `chip ${reply.verdict}` }, reply.verdict), " ",
      reply.ending && element("span", { class: "chip caution" }, reply.ending), " ",
      reply.reason && element("span", { class: "reason" }, reply.reason, element("br", {})),
      isOpen && (reply.text || !reply.thought) && text(reply.text ?? "", "written"),
      reply.answer && element("small", {}, `read as ${reply.answer}`),
      reply.other_pictures && element("small", {}, "This run saw other pictures."),
      reply.scores && element("small", {}, reply.scores),
      folded("The whole reply, with its thought", reply.thought),
      folded("Its own gold and prompt", reply.own)));
}

function articleOf(card, { prompts, titles, looks }, isPicked) {
  const isOpen = "prompt" in card;
  const line = (kind, label, value) => element("div", { class: `line ${kind}` }, element("b", {}, label), element("div", {}, value));
  const facts = [card.source_id && `source id ${card.source_id}`, ...(card.facts ?? ["images and text withheld"])];
  const href = `?${new URLSearchParams({ task: card.task, item: card.id })}#items`;
  return element("article", { class: "panel item", "data-task": card.task },
    element("div", { class: "head" },
      element("h3", {}, titles[card.task]),
      card.disputed && element("span", { class: "chip" }, "models disagree"),
      element("p", { class: "pairs" }, element("a", { class: "view", href }, card.id), facts.map((each) => each && element("span", {}, each)))),
    element("div", { class: "body" },
      card.pictures && picturesOf(card, looks),
      element("div", { class: "said" },
        isOpen && line("", card.examples ? `Prompt, after examples (${card.examples})` : "Prompt", text(prompts[card.prompt])),
        isOpen && line("truth", "Gold", text(card.gold ?? "", "gold")),
        card.replies.map((reply) => lineOf(reply, isOpen, isPicked(reply))))));
}

/* The filters live in the address, so that a view can be linked, and Back returns to the one before. */
function setUpFilters(bar) {
  const data = JSON.parse(document.getElementById("data").textContent);
  const fields = all("select, input", bar);
  const named = Object.fromEntries(fields.map((each) => [each.name, each]));
  const [list, more] = ["cards", "more"].map((id) => document.getElementById(id));
  const searched = (card) => (card.searched ??= [
    card.id, card.source_id, card.facts, data.prompts[card.prompt], card.gold,
    card.replies.map((each) => [each.text, each.thought, each.answer]),
  ].join("\n").toLowerCase());
  const agreements = {
    agree: (card) => !card.disputed,
    disagree: (card) => card.disputed,
    all_wrong: (card) => card.replies.some((each) => !each.control)
      && card.replies.every((each) => each.control || ["wrong", "unread"].includes(each.verdict)),
  };
  let showMore, typed;

  function show() {
    const { task, item, verdict, missed, agreement, text } = Object.fromEntries(fields.map((each) => [each.name, each.value]));
    const number = named.run.value && String(named.run.selectedIndex - 1);
    const wanted = text.trim().toLowerCase();
    const fits = (reply) =>
      (!number || String(reply.model) === number) && (!verdict || reply.verdict === verdict) && (!missed || reply.missed?.includes(missed));
    const isNamed = (card) => Number(card.source_id?.toLowerCase() === wanted);
    const matches = data.cards.filter((card) => (!task || card.task === task) && (!item || card.id === item)
      && (!agreement || agreements[agreement](card)) && card.replies.some(fits) && (!wanted || searched(card).includes(wanted)));
    if (wanted) matches.sort((one, other) => isNamed(other) - isNamed(one));
    showMore = (count) => {
      const next = matches.slice(list.children.length, list.children.length + count);
      list.append(...next.map((card) => articleOf(card, data, (reply) => card.replies.length > 1 && (number || verdict || missed) && fits(reply))));
      showBoxes(list, number);
      more.hidden = list.children.length === matches.length;
    };
    list.replaceChildren();
    showMore(PAGE);
    for (const group of all("optgroup", bar)) group.hidden = Boolean(task) && group.dataset.task !== task;
    document.getElementById("matches").textContent = `${matches.length.toLocaleString("en")} of ${data.cards.length.toLocaleString("en")} match`;
  }

  function follow() {
    const given = new URLSearchParams(location.search);
    for (const field of fields) {
      field.value = given.get(field.name) ?? "";
      if (field.selectedIndex < 0) field.selectedIndex = 0;
    }
    typed = false;
    show();
  }

  bar.addEventListener("input", ({ target }) => {
    named.item.value = "";
    const search = new URLSearchParams(fields.filter((each) => each.value).map((each) => [each.name, each.value]));
    history[typed && target === named.text ? "replaceState" : "pushState"](null, "", `?${search}#items`);
    typed = target === named.text;
    show();
  });
  more.addEventListener("click", () => {
    const shown = list.children.length;
    showMore(2 * PAGE);
    list.children[shown].querySelector("a").focus();
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("a.view");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    follow();
    linked().scrollIntoView();
    named.task.focus({ preventScroll: true });
  });
  addEventListener("popstate", follow);
  follow();
}

function setUpViewer(viewer) {
  const form = viewer.querySelector("form");
  const stage = viewer.querySelector(".stage");

  function adjust() {
    const { zoom, brightness, contrast, marks } = form.elements;
    const image = stage.querySelector("img");
    const fitted = Math.min(stage.offsetWidth - 4, ((stage.offsetHeight - 4) * stage.dataset.width) / stage.dataset.height);
    const centre = [(stage.scrollLeft + stage.clientWidth / 2) / stage.scrollWidth, (stage.scrollTop + stage.clientHeight / 2) / stage.scrollHeight];
    stage.firstChild.style.width = `${fitted * zoom.value}px`;
    stage.scrollTo(centre[0] * stage.scrollWidth - stage.clientWidth / 2, centre[1] * stage.scrollHeight - stage.clientHeight / 2);
    image.style.filter = `brightness(${brightness.value}) contrast(${contrast.value})`;
    stage.querySelector("svg")?.classList.toggle("off", marks.value === "--");
    showBoxes(stage, marks.value);
  }

  document.getElementById("items").addEventListener("click", ({ target }) => {
    const picture = target.closest(".enlarge")?.firstChild;
    if (!picture) return;
    Object.assign(stage.dataset, { width: picture.offsetWidth, height: picture.offsetHeight });
    stage.replaceChildren(picture.cloneNode(true));
    form.reset();
    form.elements.marks.parentElement.hidden = !picture.querySelector("svg");
    viewer.showModal();
    adjust();
  });
  form.addEventListener("input", adjust);
  form.querySelector("button").addEventListener("click", () => viewer.close());
}

setUpFolds();
setUpCharts();
setUpSorting();
setUpMethods();
if (document.getElementById("filters")) {
  setUpFilters(document.getElementById("filters"));
  setUpViewer(document.getElementById("viewer"));
}
