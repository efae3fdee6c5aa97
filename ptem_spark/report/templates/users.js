// Text from the input reaches the page only through textContent.
const { users, labels, hasVotes, unit } = JSON.parse(document.getElementById("data").textContent);
const MOST_MATCHES = 12, EIGHTY_PERCENT = 1.2816;
const [searchBox, matches, userName, absent, userTopics] = ["search", "matches", "user-name", "absent", "user-topics"].map(
  (id) => document.getElementById(id),
);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const title = ([id, name]) => (name ? `${name} (${id})` : `User ${id}`);
const times = (log) => `${Math.exp(log).toFixed(1)}×`;
const keyOf = (text) => text.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
const keys = users.map((user) => ({ user, id: keyOf(user[0]), name: keyOf(user[1]), title: keyOf(title(user)) }));

function show(user, otherwise = "") {
  userName.textContent = user ? `${title(user)}: ${user[2].toLocaleString("en")} ${user[2] === 1 ? "answer" : "answers"}` : otherwise;
  absent.hidden = Boolean(user) || !otherwise;
  userTopics.replaceChildren();
  if (!user) return;
  const head = add(userTopics, "tr");
  for (const header of ["Topic", unit, "Interest", ...(hasVotes ? ["Expertise"] : [])]) add(head, "th", header);
  for (const [topic, amount, interest, mean, sd] of user[3]) {
    const row = add(userTopics, "tr"), reach = EIGHTY_PERCENT * sd;
    add(add(row, "td"), "a", labels[topic]).href = `#topic-${topic}`;
    add(row, "td", amount);
    add(row, "td", `${(100 * interest).toFixed(1)}%`);
    if (hasVotes) add(add(row, "td", times(mean)), "div", `${times(mean - reach)} to ${times(mean + reach)}`, "note");
  }
}

function search() {
  const wanted = keyOf(searchBox.value);
  const tests = [
    ({ id, title }) => id === wanted || title === wanted,
    ({ name }) => name === wanted,
    ({ name, title }) => name.includes(wanted) || (name && title.startsWith(wanted)),
  ];
  const [byId, byName, byPart] = tests.map((test) => (wanted ? keys.filter(test).map((key) => key.user) : []));
  matches.replaceChildren();
  for (const user of [...new Set([...byId, ...byName, ...byPart])].slice(0, MOST_MATCHES)) {
    add(matches, "button", title(user)).addEventListener("click", () => show(user));
  }
  // A number is an id, so a name that only contains it is offered but never opened.
  const isNumber = /^-?\d+$/.test(wanted);
  show(byId[0] ?? byName[0] ?? (isNumber ? undefined : byPart[0]), wanted && `No member ${isNumber ? "has this id" : "matches"}.`);
}

searchBox.addEventListener("input", search);
document.addEventListener("click", ({ target }) => {
  const id = target.closest("a[data-user]")?.dataset.user;
  if (id === undefined) return;
  searchBox.value = id;
  search();
});
