// Text from the input reaches the page only through textContent.
const { users, labels, hasVotes, unit } = JSON.parse(document.getElementById("data").textContent);
const keys = users.map(([id, name]) => `${name} ${id}`.toLowerCase());
const MOST_MATCHES = 12;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function addRange(row, low, high, zero) {
  const range = add(add(row, "td"), "span");
  range.className = "range";
  add(range, "b").style.left = `${100 * zero}%`;
  Object.assign(add(range, "i").style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
}

const title = ([id, name]) => (name ? `${name} (${id})` : `User ${id}`);
const times = (log) => `${Math.exp(log).toFixed(1)}×`;

function show(user) {
  const table = document.getElementById("user-topics");
  document.getElementById("user-name").textContent = user
    ? `${title(user)}: ${user[2].toLocaleString("en")} ${user[2] === 1 ? "answer" : "answers"}`
    : "No user matches.";
  table.replaceChildren();
  if (!user) return;
  const cells = user[3], head = add(table, "tr");
  const headers = [unit, "Interest", "", ...(hasVotes ? ["Expertise", ""] : [])];
  for (const header of ["Topic", ...headers]) add(head, "th", header);
  const keenest = Math.max(...cells.map((cell) => cell[2]));
  const reach = Math.max(...cells.map(([, , , mean, sd]) => Math.abs(mean) + 1.2816 * sd), 0.5);
  for (const [topic, amount, interest, mean, sd] of cells) {
    const row = add(table, "tr");
    add(add(row, "td"), "a", labels[topic]).href = `#topic-${topic}`;
    add(row, "td", amount);
    add(row, "td", `${(100 * interest).toFixed(1)}%`);
    addRange(row, 0, interest / keenest, 0);
    if (!hasVotes) continue;
    const [low, high] = [mean - 1.2816 * sd, mean + 1.2816 * sd];
    add(row, "td", times(mean)).title = `${times(low)} to ${times(high)}`;
    addRange(row, 0.5 + low / reach / 2, 0.5 + high / reach / 2, 0.5);
  }
}

function search(text) {
  const wanted = text.trim().toLowerCase(), matches = document.getElementById("matches");
  const isExact = ([id, name]) => id.toLowerCase() === wanted || (name && name.toLowerCase() === wanted);
  const found = users.filter((_, at) => keys[at].includes(wanted));
  const ordered = [...found.filter(isExact), ...found.filter((user) => !isExact(user))];
  matches.replaceChildren();
  for (const user of ordered.slice(0, MOST_MATCHES)) {
    add(matches, "button", title(user)).addEventListener("click", () => show(user));
  }
  show(ordered[0]);
}

document.getElementById("search").addEventListener("input", (event) => search(event.target.value));
search("");
