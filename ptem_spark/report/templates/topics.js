const cards = [...document.querySelectorAll(".topic")];
const topicSearch = document.getElementById("topic-search");
const textsOf = (card) => [...card.querySelectorAll("h3, .words, .tag, li")].map((part) => part.textContent);
const cardTexts = cards.map((card) => textsOf(card).join(" ").toLowerCase());

function filterTopics() {
  const words = topicSearch.value.toLowerCase().split(/[\s,]+/);
  cards.forEach((card, at) => (card.hidden = !words.every((word) => cardTexts[at].includes(word))));
  document.getElementById("no-topic").hidden = cards.some((card) => !card.hidden);
}

topicSearch.addEventListener("input", filterTopics);
document.addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#topic-"]');
  if (!link) return;
  // The link must not lead to a card that the search hides.
  topicSearch.value = "";
  filterTopics();
  document.querySelector(`${link.hash} details`)?.setAttribute("open", "");
});
