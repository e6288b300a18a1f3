// The node renders the page, so this only asks for it again, and changes what differs.
// What stays the same stays in place, and so keeps its selection, its focus and its position on the screen.

const pause = 1000;
// A node takes up to 4 s to answer while a peer and the store are silent.
const patience = 8000;

const title = document.title.slice(document.title.lastIndexOf("Picket: "));

// keyed names each child by its data-key, or else by its kind, and by how many such came before it.
function keyed(parent) {
  const counts = new Map();
  return new Map([...parent.childNodes].map((child) => {
    const name = `${child.nodeName} ${child.dataset?.key ?? ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [`${name} ${counts.get(name)}`, child];
  }));
}

// patchText replaces only the part that differs, since a selection within the part that is replaced is lost.
function patchText(node, text) {
  const old = node.data;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  while (head < shorter && old[head] === text[head]) head++;
  let tail = 0;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

function patchAttributes(element, fresh) {
  for (const name of element.getAttributeNames()) {
    // Whether details are open is the reader's choice.
    if (name !== "open" && !fresh.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

function patchChildren(element, fresh) {
  const have = keyed(element);
  const want = keyed(fresh);
  for (const [key, child] of have) {
    if (!want.has(key)) child.remove();
  }
  let next = element.firstChild;
  for (const [key, child] of want) {
    const kept = have.get(key);
    if (kept) patch(kept, child);
    if (kept === next) {
      next = next.nextSibling;
    } else {
      element.insertBefore(kept ?? child, next);
    }
  }
}

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    patchText(node, fresh.data);
  } else {
    patchAttributes(node, fresh);
    patchChildren(node, fresh);
  }
}

// update returns why the page could not be brought up to date, or "" if it was.
async function update() {
  let response, html;
  try {
    // The page's own address may have a name and a password in it, which fetch refuses.
    response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(patience) });
    html = await response.text();
  } catch {
    return "This node has stopped answering.";
  }
  if (response.status === 401 || response.status === 403) return "A login is needed: reload the page to log in.";
  const fresh = new DOMParser().parseFromString(html, "text/html");
  if (!response.ok || !fresh.getElementById("verdict")) return `The answer was not the status page (HTTP ${response.status}).`;
  for (const part of ["#verdict", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
  document.title = fresh.title;
  return "";
}

async function refresh() {
  try {
    if (document.hidden) return;
    const failure = await update();
    const stale = document.getElementById("stale");
    const warning = failure && `${failure} What follows is out of date.`;
    // A screen reader would announce the warning each time that it was set.
    if (stale.textContent !== warning) stale.textContent = warning;
    stale.hidden = !failure;
    if (failure) document.title = `Out of date · ${title}`;
  } finally {
    setTimeout(refresh, pause);
  }
}
setTimeout(refresh, pause);
