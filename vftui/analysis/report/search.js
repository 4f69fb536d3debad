"use strict";
// Searches and filters the transcripts, and shows them a page at a time. Without it, all are listed.
const PAGE = 20;
const [controls, words, ofEval, outcome, found, more] = [
  "controls", "words", "eval", "outcome", "found", "more",
].map((id) => document.getElementById(id));
const rollouts = [...document.querySelectorAll(".rollout")];
const texts = new Map();
let most = PAGE;

function textOf(rollout) {
  if (!texts.has(rollout)) {
    const walker = document.createTreeWalker(rollout, NodeFilter.SHOW_TEXT);
    const parts = [];
    while (walker.nextNode()) parts.push(walker.currentNode.data);
    texts.set(rollout, parts.join("\n").toLowerCase());
  }
  return texts.get(rollout);
}

function show() {
  const terms = (words.value.toLowerCase().match(/"[^"]+"|\S+/g) ?? []).map((term) =>
    term.replace(/^"(.+)"$/, "$1"),
  );
  let matches = 0;
  for (const rollout of rollouts) {
    const fits =
      ["", rollout.dataset.eval].includes(ofEval.value) &&
      ["", rollout.dataset.outcome].includes(outcome.value) &&
      terms.every((term) => textOf(rollout).includes(term));
    rollout.hidden = !fits || ++matches > most;
  }
  const count = matches.toLocaleString("en");
  found.textContent = matches > most ? `${most} of ${count} shown` : `${count} found`;
  more.hidden = matches <= most;
}

if (controls) {
  controls.addEventListener("input", () => {
    most = PAGE;
    show();
  });
  more.addEventListener("click", () => {
    most += 5 * PAGE;
    show();
  });
  controls.hidden = false;
  show();
}
